# Completions of pumice for bash. Where the command suggests nothing, bash offers files.
_pumice() {
    local word
    COMPREPLY=()
    while IFS=$'\t' read -r word _; do
        COMPREPLY+=("$word")
    done < <("${1/#\~/$HOME}" completions --suggest -- "${COMP_WORDS[@]:1:COMP_CWORD-1}" "$2" 2>/dev/null)
}
complete -o default -F _pumice pumice
