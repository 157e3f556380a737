"""Runs one small kernel on each GPU, through the driver alone. It is sent to targets, so Python 3.6 must run it."""

import ctypes
import sys

_OUT_OF_MEMORY, _IN_EXCLUSIVE_USE = 2, 46
# The driver compiles this for whatever GPU it finds.
_PTX = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry answer(.param .u64 place) {
    .reg .u64 address;
    ld.param.u64 address, [place];
    cvta.to.global.u64 address, address;
    st.global.u32 [address], 42;
    ret;
}
"""


class _CudaError(Exception):
    """Its arguments are the call that failed, and the status."""


def _call(name: str, *arguments: object) -> None:
    status = getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments)
    if status:
        raise _CudaError(name, status)


def _run_on(ordinal: int) -> None:
    device, result, memory = ctypes.c_int(), ctypes.c_int(), ctypes.c_uint64()
    context, module, kernel = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    size, parameters = ctypes.c_size_t(ctypes.sizeof(result)), (ctypes.c_void_p * 1)(ctypes.addressof(memory))
    _call("cuDeviceGet", ctypes.byref(device), ordinal)
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    _call("cuCtxSetCurrent", context)
    _call("cuModuleLoadData", ctypes.byref(module), _PTX)
    _call("cuModuleGetFunction", ctypes.byref(kernel), module, b"answer")
    _call("cuMemAlloc_v2", ctypes.byref(memory), size)
    _call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, None, parameters, None)
    _call("cuMemcpyDtoH_v2", ctypes.byref(result), memory, size)
    _call("cuDevicePrimaryCtxRelease", device)
    if result.value != 42:
        sys.exit(f"a kernel on GPU {ordinal} gives a wrong result")


def main(expected: int, at_work: int) -> None:
    """`at_work` is the number of GPUs that run a process. Only so many may be full, or in exclusive use."""
    count = ctypes.c_int()
    try:
        _call("cuInit", 0)
        _call("cuDeviceGetCount", ctypes.byref(count))
    except _CudaError as error:
        sys.exit("CUDA does not start: {} gives error {}".format(*error.args))
    if count.value < expected:
        sys.exit(f"CUDA finds {count.value} of {expected} GPUs")
    for ordinal in range(count.value):
        try:
            _run_on(ordinal)
        except _CudaError as error:
            at_work -= 1
            if error.args[1] not in (_OUT_OF_MEMORY, _IN_EXCLUSIVE_USE) or at_work < 0:
                sys.exit("no kernel runs on GPU {}: {} gives error {}".format(ordinal, *error.args))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
