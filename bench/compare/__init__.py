"""Times Pumice beside its peers. docs/benchmarking.md is the manual."""
