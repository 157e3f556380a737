#!/bin/sh
# Stands in for nvcc under torch. Many projects ask for every GPU that the toolkit knows, whatever the variables say.
# This drops the architectures that none of $CUDAARCHS can run, unless one of those would be left with nothing.

# serves OPTION GPU: machine code runs on later minors of its major, unless its name ends in "a".
serves() {
    name=${1##*code=*_} code=${name%%[!0-9]*}
    case $name in *a) [ "$code" = "$2" ] ;; *) [ "${code%?}" = "${2%?}" ] && [ "$code" -le "$2" ] ;; esac
}

for word; do case $word in *arch=compute_*code=*,*) exec "$CUDACXX" "$@" ;; esac; done

gpus=$(echo "$CUDAARCHS" | tr ';' ' ')
for gpu in $gpus; do
    is_served=
    for word; do case $word in *arch=compute_*code=*) if serves "$word" "$gpu"; then is_served=yes; fi ;; esac; done
    [ -n "$is_served" ] || exec "$CUDACXX" "$@"
done

for word; do
    shift
    case $word in
    -gencode | --generate-code) ;;
    *arch=compute_*code=*)
        for gpu in $gpus; do
            if serves "$word" "$gpu"; then set -- "$@" "-gencode=arch=${word#*arch=}" && break; fi
        done
        ;;
    *) set -- "$@" "$word" ;;
    esac
done
exec "$CUDACXX" "$@"
