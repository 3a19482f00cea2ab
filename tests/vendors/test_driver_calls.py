"""The table of CUDA's and HIP's calls, held to both APIs' headers and to ROCm's real library."""

import ctypes
import subprocess
import sys

import pytest
from paths import ROOT

from lanewise.runtime.cuda import device as cuda_device
from lanewise.runtime.cuda import driver as cuda
from lanewise.runtime.cuda import tensor_maps
from lanewise.runtime.cudalike import calls
from lanewise.runtime.hip import driver as hip

HEADERS = ROOT / ".drivers" / "headers"

PRELUDE = """
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <cuda.h>
#include <hip/hip_runtime_api.h>
#include <cstddef>
#include <type_traits>
struct Address {};
template <class Ours, class Theirs> constexpr bool agree() {
  using namespace std;
  if constexpr (is_same_v<Ours, Address>) return is_pointer_v<Theirs> || is_same_v<Theirs, CUdeviceptr>;
  else if constexpr (is_pointer_v<Ours> && is_pointer_v<Theirs>)
    return agree<remove_pointer_t<Ours>, remove_const_t<remove_pointer_t<Theirs>>>();
  else return sizeof(Ours) == sizeof(Theirs) && is_pointer_v<Ours> == is_pointer_v<Theirs>
    && is_floating_point_v<Ours> == is_floating_point_v<Theirs>;
}
template <class... Ours, class Status, class... Theirs> constexpr bool takes(Status (*)(Theirs...)) {
  return sizeof(Status) == sizeof(int) && (agree<Ours, Theirs>() && ...);
}
"""

CONSTANTS = [
    (calls.OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY", "hipErrorOutOfMemory"),
    (calls.NOT_INITIALIZED, "CUDA_ERROR_NOT_INITIALIZED", "hipErrorNotInitialized"),
    (calls.NO_DEVICE, "CUDA_ERROR_NO_DEVICE", "hipErrorNoDevice"),
    (calls.NOT_READY, "CUDA_ERROR_NOT_READY", "hipErrorNotReady"),
    (calls.STREAM_NON_BLOCKING, "CU_STREAM_NON_BLOCKING", "hipStreamNonBlocking"),
    (calls.EVENT_DISABLE_TIMING, "CU_EVENT_DISABLE_TIMING", "hipEventDisableTiming"),
    (calls.CAPTURE_RELAXED, "CU_STREAM_CAPTURE_MODE_RELAXED", "hipStreamCaptureModeRelaxed"),
    (calls.HOST_PORTABLE, "CU_MEMHOSTALLOC_PORTABLE", "hipHostMallocPortable"),
    (calls.HOST_MAPPED, "CU_MEMHOSTALLOC_DEVICEMAP", "hipHostMallocMapped"),
    (calls.ATTACH_GLOBAL, "CU_MEM_ATTACH_GLOBAL", "hipMemAttachGlobal"),
    (
        calls.POINTER_DEVICE_ORDINAL,
        "CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL",
        "HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL",
    ),
    *(
        (getattr(cuda, name), f"CU_DEVICE_ATTRIBUTE_{name}")
        for name in vars(cuda)
        if name.isupper() and name[0] != "_" and name not in vars(calls)
    ),
    (cuda._LEGACY_STREAM_FUNCTIONS, "CU_GET_PROC_ADDRESS_LEGACY_STREAM"),
    (cuda._STUB_LIBRARY, "CUDA_ERROR_STUB_LIBRARY"),
    (cuda_device.MAX_DYNAMIC_SHARED_SIZE_BYTES, "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES"),
    (cuda_device._LAUNCH_CONFIG.size, "sizeof(CUlaunchConfig)"),
    *((code, f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * size}") for size, code in tensor_maps.DATA_TYPES.items()),
    *((code, f"CU_TENSOR_MAP_SWIZZLE_{size}B") for size, code in tensor_maps.SWIZZLES.items()),
    (tensor_maps.NOT_INTERLEAVED, "CU_TENSOR_MAP_INTERLEAVE_NONE"),
    (tensor_maps.FETCH_128_BYTES, "CU_TENSOR_MAP_L2_PROMOTION_L2_128B"),
    (tensor_maps.FILL_WITH_ZEROS, "CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE"),
    (tensor_maps.TENSOR_MAP_BYTES, "sizeof(CUtensorMap)"),
    (hip.MANAGED_MEMORY, "hipDeviceAttributeManagedMemory"),
    (hip.MULTIPROCESSOR_COUNT, "hipDeviceAttributeMultiprocessorCount"),
    (hip.MAX_SHARED_MEMORY_PER_BLOCK, "hipDeviceAttributeMaxSharedMemoryPerBlock"),
    (hip.COPY_BY_ADDRESS, "hipMemcpyDefault"),
    (hip.PROPERTIES_SIZE, "sizeof(hipDeviceProp_tR0600)"),
    (hip.ARCHITECTURE_OFFSET, "offsetof(hipDeviceProp_tR0600, gcnArchName)"),
]


def in_cpp(type):
    if isinstance(type, calls.Out):
        return f"{in_cpp(type.type)}*"
    if hasattr(type, "contents"):
        return f"{in_cpp(type._type_)}*"
    named = {ctypes.c_void_p: "Address", ctypes.c_char_p: "char*", ctypes.c_float: "float"}
    return named.get(type) or f"uint{8 * ctypes.sizeof(type)}_t"


def complaints(source):
    command = ["g++", "-std=c++17", "-fsyntax-only", "-w", f"-I{HEADERS}", "-xc++", "-"]
    return subprocess.run(command, input=PRELUDE + source, text=True, capture_output=True).stderr


@pytest.mark.installed("headers")
def test_signatures_and_constants_are_the_headers():
    signatures = [
        f"static_assert(takes<{', '.join(map(in_cpp, call.parameters))}>({symbol}));"
        for call in calls.CALLS.values()
        for symbol in filter(None, (call.cuda, call.hip))
    ]
    constants = [f"static_assert({name} == {value});" for value, *names in CONSTANTS for name in names]
    assert complaints("\n".join(signatures + constants)) == ""
    assert "static assertion failed" in complaints("static_assert(takes<Address*, uint32_t>(hipMalloc));")


@pytest.mark.installed("headers")
def test_the_stand_in_has_every_call_with_the_headers_signature():
    source = (ROOT / "tests/vendors/stand_in/runtime.cpp").read_text()
    assert complaints(source) == ""
    symbols = [call.hip.removesuffix("R0600") for call in calls.CALLS.values() if call.hip]
    assert [symbol for symbol in symbols if f"hipError_t {symbol}(" not in source] == []


@pytest.mark.installed("hip")
def test_the_real_library_has_every_call_and_answers():
    """In a process of its own, since its LLVM may clash with another driver's."""
    script = f"""
import ctypes
# Before NumPy loads the system's C++ library, which may be older than the one that it comes with.
library = ctypes.CDLL({str(ROOT / ".drivers/hip/lib/libamdhip64.so")!r})
from lanewise.runtime.cudalike.calls import OUT_OF_MEMORY, Driver
driver = Driver("hip", lambda symbol: ctypes.cast(library[symbol], ctypes.c_void_p).value)
print(driver.call("version") // 10_000_000, driver.explain(OUT_OF_MEMORY))
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script]) == b"6 out of memory (hipErrorOutOfMemory)\n"
    )
