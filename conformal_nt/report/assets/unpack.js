// Reads the columns that packing.py wrote.

const NOT_FINITE = [0, NaN, Infinity, -Infinity];

async function inflated(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function unpackedColumn({ packed, count, step, width, kinds }) {
  const bytes = await inflated(packed);
  const column = new Float64Array(count);
  if (step === undefined) {
    const raw = new Uint8Array(column.buffer);
    for (let at = 0; at < raw.length; at++) raw[at] = bytes[(at % 8) * count + (at >> 3)];
    return column;
  }
  const kind = kinds && (await inflated(kinds));
  const finite = bytes.length / width;
  for (let row = 0, at = 0, steps = 0; row < count; row++) {
    if (kind && kind[row]) {
      column[row] = NOT_FINITE[kind[row]];
      continue;
    }
    let unsigned = 0;
    for (let place = width - 1; place >= 0; place--) unsigned = unsigned * 256 + bytes[place * finite + at];
    steps += unsigned % 2 ? -(unsigned + 1) / 2 : unsigned / 2;
    column[row] = steps * step;
    at++;
  }
  return column;
}

/** The JSON in a script element, with every packed column in it read back. */
async function unpacked(script) {
  const pending = [];
  const content = JSON.parse(script.textContent, function (key, value) {
    if (typeof value?.packed === "string") pending.push(unpackedColumn(value).then((column) => (this[key] = column)));
    return value;
  });
  await Promise.all(pending);
  return content;
}
