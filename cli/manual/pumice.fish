# Completions of pumice for fish. Where the command suggests nothing, they offer files.
function __pumice_suggest
    set -l words (commandline -opc)
    set -l last (commandline -ct)
    $words[1] completions --suggest -- $words[2..] "$last" 2>/dev/null | string match '?*'
    or __fish_complete_path "$last"
end
complete -c pumice -f -a '(__pumice_suggest)'
