"""A device that runs generated CUDA on the host, for the paths that tiles take on NVIDIA's matrix cores.

`simulated_cuda.h` stands in for the instructions. It knows those of products of `f16` and of bytes.
"""

import ctypes
import dataclasses
import re
import struct
import subprocess
from pathlib import Path

from dry_runs import DryRuntime

import lanewise as lw
from lanewise.compile.backends import BY_TARGET
from lanewise.layout import TENSOR_MAP_BYTES
from lanewise.runtime.cuda.targets import default_target, with_tensor_maps
from lanewise.runtime.cuda.tensor_maps import maps_after

_BODIES = {
    "copy_async": "if (runs) cp_async(to, from, reads);",
    "copy_box": "cp_async_bulk(to, *(TensorMap*)map, element, line, chunk, signal);",
    "one_lane": "return own_lane() == 5;",
    "signal_begin": "assert(signals.try_emplace(signal).second);",
    "signal_expect": "expect(signals.at(signal), bytes);",
    "signal_wait": "await(signals.at(signal), parity);",
    "signal_end": "assert(!signals.at(signal).is_expected); signals.erase(signal);",
    "load_matrices": "return ldmatrix(from, false);",
    "load_transposed": "return ldmatrix(from, true);",
    "multiply_f16_f16": "show(a0, a1, a2, a3, b0, b1); mma(sums, 16, from_f16, from_f16);",
    "multiply_(.8)_(.8)": r"show(a0, a1, a2, a3, b0, b1); mma(sums, 8, from_\1, from_\2);",
    r"(add|set)_product_f16_(\d+)_(.)(.)": r"wgmma(sums, \2, \1, described(a, \3), described(b, \4));",
    r"(add|set)_product_f16_(\d+)_(.)": r"wgmma(sums, \2, \1, held(a0, a1, a2, a3), described(b, \3));",
    "pin_.*": "",
    "pack": "return low | u32(high) << 16;",
    "cvt_rn_f16_f32": "return __builtin_bit_cast(u16, _Float16(x));",
    "cvt_f32_f16": "return from_f16(x);",
    "ld_.*": "return *p;",
    "atom_.*_exch_u32": "std::swap(*p, a); return a;",
    "atom_.*_cas_.32": "auto old = *p; *p = old == a ? b : old; return old;",
    "atom_.*_add_f32": "f32 old = *p; *p += a; return old;",
}
"""By the name of each function that holds PTX."""
_FUNCTION = re.compile(r"^(__device__[^\n(]* (\w+)\([^\n{]*)\{(?:[^\n]*\}\n|\n.*?^\}\n)", re.S | re.M)
_STATEMENTS = {
    "cp.async.commit_group": "self().copies.commit()",
    r"cp.async.wait_group (\d+)": r"self().copies.wait(\1)",
    "wgmma.commit_group.sync.aligned": "self().products.commit()",
    r"wgmma.wait_group.sync.aligned (\d+)": r"self().products.wait(\1)",
    "wgmma.fence.sync.aligned": "",
    "fence.proxy.async(.shared::cta)?": "",
}
_COMPILER = ("g++", "-std=c++20", "-w", "-shared", "-fPIC", "-xc++", "-")
_LAUNCH = """
extern "C" void launch(u32 x, u32 y, u32 z, const char* block, int count) {
  static Arguments arguments;
  memcpy(&arguments, block, sizeof arguments);
  for (u32 group = 0; group < x * y * z; group++) {
    blockIdx = {group % x, group / x % y, group / x / y};
    run_workgroup(count, [=] { lanewise_main(arguments); });
  }
}
"""


def _stand_in(function):
    for pattern, body in _BODIES.items():
        if name := re.fullmatch(pattern, function[2]):
            return f"{function[1]}{{ enum {{ set, add }}; {name.expand(body)} }}\n"
    return function[0]


class _Simulator(DryRuntime):
    def __init__(self, target, folder):
        super().__init__(target, on_load=None)
        self._folder, self.sources = folder, []

    def load(self, binary, layout):
        self.sources.append(binary.decode())
        source = _FUNCTION.sub(_stand_in, binary.decode())
        for ptx, statement in _STATEMENTS.items():
            source = re.sub(rf'asm volatile\("{ptx};" ::: "memory"\)', statement, source)
        source = re.sub(r"extern __shared__ (.*)\[\]", rf"static \1[{layout.shared_bytes}]", source)
        header, library = Path(__file__).with_suffix(".h"), self._folder / f"{len(self.sources)}.so"
        command = [*_COMPILER, "-include", header, "-o", library]
        built = subprocess.run(command, input=source + _LAUNCH, capture_output=True, text=True)
        assert not built.returncode, built.stderr
        launch = ctypes.CDLL(str(library)).launch
        maps = maps_after(layout, _encode) if layout.tensor_maps else lambda block: b""
        return lambda x, y, z, block: launch(x, y, z, block + maps(block), layout.threads)


def _encode(each, *numbers):
    return struct.pack("7q", *numbers, *each[4:]).ljust(TENSOR_MAP_BYTES, b"\0")


def simulated_device(arch, folder, is_exported):
    """With a list that gets the source of each kernel that it runs."""
    target = default_target(arch)
    runtime = _Simulator(target if is_exported else with_tensor_maps(target), folder)
    backend = dataclasses.replace(BY_TARGET["cuda"], assembles=False)
    return lw.Device("simulated", backend, runtime, {}), runtime.sources
