# Without PUMICE_HUB the library still finds local paths and cached models.
add_library(pumice_hub STATIC cache.c choose.c common.c list.c resolve.c settings.c)
add_library(pumice::hub ALIAS pumice_hub)
target_include_directories(pumice_hub PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(pumice_hub PRIVATE PUMICE_BUILDING _GNU_SOURCE)
target_link_libraries(pumice_hub PRIVATE dep::jansson)
set_target_properties(pumice_hub PROPERTIES POSITION_INDEPENDENT_CODE ON)

if(PUMICE_HUB)
    pkg_check_modules(network REQUIRED IMPORTED_TARGET libcurl>=7.85 libcrypto)
    target_sources(pumice_hub PRIVATE download.c http.c listing.c)
    target_link_libraries(pumice_hub PRIVATE PkgConfig::network)
else()
    target_sources(pumice_hub PRIVATE no_network.c)
endif()

pumice_publish(pumice_hub AS hub STATIC_AS hub_static ABOUT "Models by name, from the Hugging Face hub" PARTS pumice_hub
               USES pumice_hub NEEDS jansson ${network_LIBRARIES})
