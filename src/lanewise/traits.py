"""How targets differ in ways that change the generated code, but never what a kernel may do.

A runtime describes its driver as a set of these, and passes and emitters ask `target.has(trait)`. With no
trait at all, a target has addresses, every width of integer and IEEE arithmetic, and nothing optional.
"""

from __future__ import annotations

from enum import StrEnum, auto


class Ability(StrEnum):
    """Something optional that the target has. Without it, the same result is reached in a slower way."""

    FUSED_FMA = auto()
    """Its multiply-add rounds once."""
    KEEPS_SUBNORMALS = auto()
    """Its `f32` arithmetic takes no subnormal number for zero. The self-test finds out this and the above."""
    SUBNORMALS_BY_WIDTH = auto()
    """SPIR-V: subnormals can be given up for `f32` while other widths keep theirs."""
    FMA_INSTRUCTION = auto()
    """SPIR-V: `OpFmaKHR`, for which the specification promises that."""
    REDUCTIONS = auto()
    """One instruction combines integers of 32 bits over a subgroup."""
    MATCH = auto()
    """One instruction finds the lanes of a subgroup that hold the same word."""
    EXACT_DIVISION = auto()
    """OpenCL: `f32` division and square root can be built to round correctly."""
    RECIPROCAL = auto()
    """SPIR-V: 1 / x in `f32` is the instruction from which CUDA's own division starts, so the same few steps
    round a quotient correctly."""
    INT64 = auto()
    """WGSL: wgpu's own 64-bit integers, which serve `mulhi`."""
    COMPONENT_STORES = auto()
    """WGSL: a store to one component of a vector leaves the others alone, so 16-byte and scalar stores can
    share a buffer. Metal does not promise it."""
    ATOMIC_ADD_F32 = auto()
    ATOMIC_ADD_F64 = auto()
    """SPIR-V: a float is added to device memory with no loop of swaps."""
    PAIRED_SUMS = auto()
    """CUDA: one atomic adds to two neighbouring `f32`s."""
    SHARED_ATOMIC64 = auto()
    """SPIR-V: 64-bit atomics work in shared memory as well as in device memory."""
    SHARED_VIEWS = auto()
    """SPIR-V: one piece of shared memory can be declared with several types."""
    UNIFORM_SUBGROUPS = auto()
    """SPIR-V: lanes rejoin wherever the whole subgroup parted, and not only the whole workgroup."""
    PUSH_CONSTANTS_256 = auto()
    """SPIR-V: 256 bytes of arguments fit in push constants, where Vulkan promises 128."""
    SCOPED_ATOMICS = auto()
    """OpenCL: the atomics of version 2.0, which take an order and a scope."""
    PTX = auto()
    """OpenCL: NVIDIA's inline PTX, which supplies subgroups and scoped atomics."""
    INLINE_STACK_PROBES = auto()
    """LLVM: a large frame can touch its pages of stack in line. On Windows it calls the system to do so."""
    CHEAP_LOCAL_ARRAYS = auto()
    """Software drivers: a local array gains nothing from constant indices, so its loops can stay loops."""
    BF16 = auto()
    """CUDA: one instruction rounds to `bf16`."""
    ATOMIC_ADD_F16 = auto()
    ATOMIC_ADD_BF16 = auto()
    """CUDA: a narrow float is added to memory with no loop of swaps."""
    ASYNC_COPIES = auto()
    """CUDA: device memory can be copied to shared memory while the kernel goes on, with `cp.async`."""
    TENSOR_MAPS = auto()
    """CUDA: a copy engine moves whole tiles, through descriptions of arrays that the host makes. An exported
    kernel does without, so that its host has only to fill in the arguments."""
    WARPGROUP_PRODUCTS = auto()
    """CUDA: four subgroups multiply matrices together, straight from shared memory, with `wgmma`."""
    ALARM = auto()
    """A kernel can count its fault in the host's memory, where a program that never waits will see it."""
    RECONVERGENCE_ASSUMED = auto()
    """SPIR-V: lanes are taken to rejoin where the source says, though the driver cannot be asked to promise
    it. `lanewise conform` sets this, to show what a driver does by itself."""


class Restriction(StrEnum):
    """Something that the target's language, by design, does not give. A pass makes up for it."""

    BINDINGS = auto()
    """There are no addresses: an array is an offset in a bound buffer."""
    WORDS_ONLY = auto()
    """There are no types of 8 or 16 bits."""
    WORD_PAIRS = auto()
    """There are no 64-bit integers."""
    LOOSE_FLOATS = auto()
    """The driver may reassociate floats and assume that they are finite."""
    LOOPS_MUST_END = auto()
    """DXIL has no loop without an exit, not even on a path that the optimiser made and that never runs."""


class DriverBug(StrEnum):
    """Something that a driver gets wrong. Each has a workaround, and a test that fails without it."""

    TRAPPING_DIVISION = auto()
    """Software drivers: an integer division by zero may end the process."""
    FOLDS_ROUND_TRIPS = auto()
    """Mesa takes `f32(i32(x))` for `trunc(x)`, which may be -0, and `f64(f32(x))` for `x`."""
    FOLDS_ZERO = auto()
    """Lavapipe before 26 takes `x * 0.0` for zero and `x + 0.0` for `x`."""
    LOOP_LIMIT = auto()
    """Lavapipe before 26 silently ends all loops after 65,535 iterations."""
    FORGETS_EARLY_LEAVERS = auto()
    """SwiftShader, and lavapipe before 26, overwrite what a loop computed while other lanes go on."""
    NARROWS_COMPARISONS = auto()
    """Lavapipe before 26 compares a widened integer with a constant of 64 bits as if it had no sign."""
    DROPS_NEGATIONS = auto()
    """NVIDIA's compilers for Hopper take `max(a, max(b, -c))` of integers for `max(a, b, c)`."""
    ORDERS_ZEROS = auto()
    """NVIDIA's CUDA and OpenCL take `x if x < 0 else 0.0` for a minimum, which puts -0 below 0."""
    NARROWS_CONVERSIONS = auto()
    """NVIDIA's Vulkan converts a float straight to 32 bits if only the low word of 64 is used."""
    MISGUARDS_REDUCTIONS = auto()
    """NVIDIA's Vulkan, when short of predicate registers, may guard a reduction with the wrong one."""
    EAGER_UNIFORM_LOADS = auto()
    """Lavapipe loads from an address that is the same in all lanes even where no lane is active."""
    NESTING_LIMIT = auto()
    """Lavapipe ignores branches and loops that are nested more than 80 deep."""
    NESTS_EXITS = auto()
    """Mesa turns each exit from a loop whose end it can see into a branch round all that follows."""
    TESTS_BITS_AS_FLOATS = auto()
    """Lavapipe turns a test of a float's bits into a comparison, which takes subnormals for zero."""
    SIXTEEN_LANES = auto()
    """Lavapipe with 16 lanes crashes on joining two words into 64 bits, and rounds ties and -0 wrongly."""
    LOCKSTEP_SUBGROUPS = auto()
    """Lavapipe and PoCL take a subgroup's barrier for the whole workgroup's."""
    COUNTS_PATHS = auto()
    """SwiftShader takes time and memory exponential in a loop's branches to compile it."""
    HANGS_ON_COUNTED_LOOPS = auto()
    """Mesa for Apple's GPUs never finishes compiling a loop whose count it knows, unless it unrolls it."""
    SKIPS_LARGE_WORKGROUPS = auto()
    """Metal, through wgpu, silently skips a kernel that has too many registers for its workgroup's size."""
    HIDES_KILLED_WORK = auto()
    """Metal, through wgpu, reports success for work that the system has ended, or never ends the wait."""
    ADDS_ZERO_TO_PRODUCTS = auto()
    """MoltenVK keeps a product from being fused by writing it as `fma(a, b, 0)`, which is never -0."""
    RELAXES_ATOMICS = auto()
    """MoltenVK drops the order of an atomic or a fence, since Metal's are all relaxed."""
    TRACES_ADDRESSES = auto()
    """Intel's OpenCL compiler crashes on a loop that follows pointers."""
    ONE_STACK = auto()
    """PoCL keeps a whole workgroup's local arrays on one thread's stack, and crashes past its end."""
    SHARES_LOCAL_ARRAYS = auto()
    """PoCL gives a whole workgroup one copy of a local array if all its uses lie between the same two
    barriers, though a loop may come back to them."""
    ONE_BARRIER = auto()
    """PoCL before 4 copies all that follows each barrier in a branch, and never finishes compiling."""


Trait = Ability | Restriction | DriverBug


class FloatControl(StrEnum):
    """A part of IEEE 754 that Vulkan and OpenCL leave to the driver, for each width of float."""

    SPECIALS = auto()
    """Infinities, NaN and the sign of zero are kept."""
    SUBNORMALS = auto()
    """Subnormal numbers are kept, and not taken for zero."""
    ROUND_TO_EVEN = auto()
    """Conversions round to nearest even."""
