// Launches WGSL that Lanewise exported, knowing nothing of it but its layout.

const SETTERS = {
  i32: "setInt32", u32: "setUint32", f32: "setFloat32", i64: "setBigInt64", u64: "setBigUint64",
};
const MAX_GROUPS = 65535;
const ALIGNMENT = 256;

const roundUp = (n, step) => Math.ceil(n / step) * step;

// Gives `async (grid, args)`, which launches `grid` invocations as `kernel.over(grid)` does, gives the lines
// that the kernel printed, and throws its first fault. In `args`, by name, a scalar is a number and a struct a
// list of them. An array is a typed array, or `{ data, shape }`, and holds the results afterwards.
export async function load(device, source, layout) {
  if (layout.version !== 1 || layout.target !== "wgsl") throw new Error("this is not a WGSL layout of version 1");
  const types = ["uniform", ...layout.bindings.map((each) => each.writable ? "storage" : "read-only-storage")];
  const signature = device.createBindGroupLayout({
    entries: types.map((type, binding) => ({ binding, visibility: GPUShaderStage.COMPUTE, buffer: { type } })),
  });
  const module = device.createShaderModule({ code: source });
  const errors = (await module.getCompilationInfo()).messages.filter((message) => message.type === "error");
  if (errors.length) throw new Error(`line ${errors[0].lineNum}: ${errors[0].message}`);
  const pipeline = await device.createComputePipelineAsync({
    layout: device.createPipelineLayout({ bindGroupLayouts: [signature] }),
    compute: { module, entryPoint: layout.entry_point },
  });

  return async (grid, args) => {
    const groups = grid.map((n, axis) => Math.ceil(n / layout.workgroup[axis]));
    if (groups.some((n) => n > MAX_GROUPS)) throw new RangeError("cut this grid up, and fill the slots `base`");
    if (layout.whole_workgroups && grid.some((n, axis) => n % layout.workgroup[axis])) {
      throw new RangeError(`${layout.kernel} needs whole workgroups of ${layout.workgroup}`);
    }
    // WebGPU skips work that it refuses, such as a buffer past its limit, and throws nothing.
    device.pushErrorScope("validation");
    const report = new Uint32Array(layout.report?.words ?? 0);
    const { buffers, places } = upload(device, layout, args, report);
    const block = createBuffer(device, layout.block.size, GPUBufferUsage.UNIFORM);
    device.queue.writeBuffer(block, 0, pack(layout, grid, groups, args, places));

    const encoder = device.createCommandEncoder(), pass = encoder.beginComputePass();
    const entries = [block, ...buffers].map((buffer, binding) => ({ binding, resource: { buffer } }));
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, device.createBindGroup({ layout: signature, entries }));
    pass.dispatchWorkgroups(...groups.toReversed());
    pass.end();
    device.queue.submit([encoder.finish()]);
    const refusal = await device.popErrorScope();
    if (refusal) throw new Error(refusal.message);

    for (const place of places.values()) if (place.written) await download(device, place);
    for (const buffer of [block, ...buffers]) buffer.destroy();
    return layout.report ? deliver(layout.report, report) : [];
  };
}

function createBuffer(device, size, usage) {
  return device.createBuffer({ size: roundUp(size + 1, 16), usage: usage | GPUBufferUsage.COPY_DST });
}

function bytesOf(array) {
  return new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
}

// Gives a buffer for each binding, and where each array lies. The report buffer's name is null.
function upload(device, layout, args, report) {
  const slots = layout.block.slots.filter((slot) => ["array", "address", "report"].includes(slot.role));
  const places = new Map();
  const buffers = layout.bindings.map(({ role, argument, writable }) => {
    const held = slots.filter((slot) => role === "heap" ? slot.argument !== null : slot.argument === argument);
    // No array starts the heap, since a pointer of 0 is None.
    let size = role === "heap" ? ALIGNMENT : 0;
    const own = [...new Set(held.map((slot) => slot.argument))].map((name) => {
      const bytes = bytesOf(name === null ? report : args[name].data ?? args[name]), offset = size;
      size += roundUp(bytes.length, ALIGNMENT);
      return places.set(name, { bytes, offset, written: writable }).get(name);
    });
    const buffer = createBuffer(device, size, GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC);
    for (const place of own) {
      const padded = new Uint8Array(roundUp(place.bytes.length, 4));
      padded.set(place.bytes);
      device.queue.writeBuffer(place.buffer = buffer, place.offset, padded);
    }
    return buffer;
  });
  return { buffers, places };
}

async function download(device, { buffer, offset, bytes }) {
  const readable = createBuffer(device, bytes.length, GPUBufferUsage.MAP_READ);
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, offset, readable, 0, roundUp(bytes.length, 4));
  device.queue.submit([encoder.finish()]);
  await readable.mapAsync(GPUMapMode.READ);
  bytes.set(new Uint8Array(readable.getMappedRange(), 0, bytes.length));
  readable.destroy();
}

function pack(layout, grid, groups, args, places) {
  const shape = (name) => args[name].shape
    ?? [args[name].byteLength / layout.arguments.find((each) => each.name === name).type.size];
  const values = {
    array: (name) => places.get(name).offset,
    address: (name) => places.get(name).offset,
    shape: (name, axis) => shape(name)[axis],
    stride: (name, axis) => shape(name).slice(axis + 1).reduce((a, b) => a * b, 1),
    value: (name, part) => [args[name]].flat()[part],
    grid: (_, axis) => grid.at(-1 - axis) ?? 1,
    groups: (_, axis) => groups.at(-1 - axis) ?? 1,
    first_message: () => 1,
    base: () => 0,
    report: () => 0,
    zero: () => 0,
  };
  const block = new DataView(new ArrayBuffer(layout.block.size));
  for (const { offset, type, role, argument, part } of layout.block.slots) {
    const value = values[role](argument, part);
    block[SETTERS[type]](offset, type.endsWith("64") ? BigInt(value) : value, true);
  }
  return block.buffer;
}

// Python's format specifications are not applied.
function deliver(report, words) {
  const view = new DataView(words.buffer);
  let at;
  const fill = ({ type }) => {
    const offset = 4 * at, kind = type[0];
    at += type.endsWith("64") ? 2 : 1;
    if (type === "bool") return words[offset / 4] ? "True" : "False";
    if (type.endsWith("64")) return kind === "i" ? view.getBigInt64(offset, true) : view.getBigUint64(offset, true);
    return view[{ i: "getInt32", u: "getUint32", f: "getFloat32" }[kind]](offset, true);
  };
  const format = ({ parts }) => parts.map((part) => typeof part === "string" ? part : fill(part)).join("");

  if (words[report.fault_message]) {
    const message = report.messages[words[report.fault_message] - 1];
    at = report.fault_values;
    throw new Error(`${message.exception}: ${format(message)} (${message.file}:${message.line})`);
  }
  const lines = [];
  for (at = report.log; words[at];) lines.push(format(report.messages[words[at++] - 1]));
  return lines;
}
