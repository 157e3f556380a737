# shellcheck shell=sh disable=SC2154
# The C and C++ compilers that nvcc, torch or Triton could run, and what each toolkit's headers say about them.

earlier=$(grep -E "^(var|python|toolkit|version)$TAB|${TAB}crt/host_config.h")

identify() {
    first_time "real $real" || return 0
    case ${real##*/} in *gcc* | *clang* | *++* | cc | *-cc) ;; *) return ;; esac
    case $earlier in
    *"${NL}version$TAB$real$TAB"*) banner=${earlier#*"${NL}version$TAB$real$TAB"} ;; # programs.sh has asked it
    # Behind a script, the real compiler is chosen only when it runs.
    *) [ "$(head -c 2 "$real")" != '#!' ] && trusted "$real" && banner=$("$real" --version) || return 0 ;;
    esac
    emit banner "$real" "${banner%%"$NL"*}"
    case ${real##*/} in *clang* | *++*) ;; *) trusted "$real" && emit cc1plus "$real" "$("$real" -print-prog-name=cc1plus)" ;; esac
}

examine() {
    if [ -d "$1" ]; then
        emit compiler-folder "$1"
        [ ! -f "$1/gcc" ] || examine "$1/gcc"
    elif [ -f "$1" ] && [ -x "$1" ]; then
        real_file "$1"
        emit compiler "$1" "$real"
        identify
    elif hidden "$1"; then
        emit compiler "$1" ""
    fi
}

{
    for path in /usr/bin/g++-[0-9]* /usr/bin/gcc-[0-9]* /opt/rh/*toolset-*/root/usr/bin/gcc /opt/rh/*toolset-*/root/usr/bin/g++; do
        printf '%s\n' "$path"
    done
    printf '%s\n' "$earlier" | awk -F '\t' '
        function add_folder(path) { if (path ~ /^\// && !seen[path]++) folder[++folders] = path }
        function add(word) {
            if (word == "" || word ~ /^-/ || named[word]++) return
            if (word ~ /^\//) print word; else if (word !~ /\//) name[++names] = word
        }
        BEGIN { add("gcc"); add("g++"); add("c++"); add("clang") }
        $1 == "python" || $1 == "toolkit" { add_folder($2 "/bin") }
        $1 != "var" { next }
        $4 == "PATH" { n = split($5, word, ":"); for (i = 1; i <= n; i++) add_folder(word[i]) }
        $4 ~ /^(CC|CXX|CUDAHOSTCXX|NVCC_CCBIN)$/ { split($5, word, " "); add(word[1]); if (word[1] ~ /ccache$/) add(word[2]) }
        $4 ~ /FLAGS$/ {
            n = split($5, word, "[ =\"\047]+")
            for (i = 1; i < n; i++) if (word[i] == "-ccbin" || word[i] == "--compiler-bindir") add(word[i + 1])
        }
        END { for (j = 1; j <= names; j++) for (i = 1; i <= folders; i++) print folder[i] "/" name[j] }'
} | while IFS= read -r path; do examine "$path"; done

printf '%s\n' "$earlier" | awk -F '\t' '
    function quote(file, pattern, kind, most) {
        while (most > 0 && (getline line <(folder "/crt/" file)) > 0)
            if (line ~ pattern) { gsub(/\t/, " ", line); print kind "\t" folder "\t" line; most-- }
        close(folder "/crt/" file)
    }
    ($1 == "file" || $1 == "link") && $3 == "crt/host_config.h" {
        folder = $2
        quote("host_config.h", "^#if +(__GNUC__ *>|.__clang_major__ *>=)", "limit", 2)
        quote("math_functions.h", "^extern .* (rsqrt|cospi).double", "declares", 2)
    }'
