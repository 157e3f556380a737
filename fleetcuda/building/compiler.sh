#!/bin/sh
# shellcheck disable=SC2086 # $compiler may be several words, as with ccache
# Stands in for nvcc, or under any other name for the C++ compiler, and overrules two things that projects hard-code.

case $0 in *nvcc) compiler=$CUDACXX IFS=';' ;; *) compiler=$FC_CXX ;; esac

# torch's headers refuse an older C++ than $FC_STANDARD.
case $FC_STANDARD:$* in [0-9]*/torch/include*)
    for word; do
        shift
        case $word in -std=*++1[147]) [ "${word##*+}" -ge "$FC_STANDARD" ] || word=${word%??}$FC_STANDARD ;; esac
        set -- "$@" "$word"
    done
    ;;
esac

# Architectures that none of $CUDAARCHS can run are dropped, unless one of those would be left with nothing.
#
# serves OPTION GPU: machine code runs on later minors of its major, unless its name ends in "a".
serves() {
    name=${1##*code=*_} code=${name%%[!0-9]*}
    case $name in *a) [ "$code" = "$2" ] ;; *) [ "${code%?}" = "${2%?}" ] && [ "$code" -le "$2" ] ;; esac
}

for word; do case $word in *arch=compute_*code=*,*) exec $compiler "$@" ;; esac; done

for gpu in $CUDAARCHS; do
    is_served=
    for word; do case $word in *arch=compute_*code=*) if serves "$word" "$gpu"; then is_served=yes; fi ;; esac; done
    [ -n "$is_served" ] || exec $compiler "$@"
done

for word; do
    shift
    case $word in
    -gencode | --generate-code) ;;
    *arch=compute_*code=*)
        for gpu in $CUDAARCHS; do
            if serves "$word" "$gpu"; then set -- "$@" "-gencode=arch=${word#*arch=}" && break; fi
        done
        ;;
    *) set -- "$@" "$word" ;;
    esac
done
exec $compiler "$@"
