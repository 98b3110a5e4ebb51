# find_package(Pumice) gives pumice::pumice and pumice::hub, which are shared, and pumice::static and pumice::hub_static.
include(${CMAKE_CURRENT_LIST_DIR}/pumice-targets.cmake)
