#compdef pumice
# Completions of pumice for zsh. Where the command suggests nothing, they offer files.
_pumice() {
    local -a found=(${(f)"$(${~words[1]} completions --suggest -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
    found=("${(@)found/$'\t'/:}")
    if (($#found)); then _describe pumice found; else _files; fi
}
if [[ $funcstack[1] == _pumice ]]; then _pumice "$@"; else compdef _pumice pumice; fi
