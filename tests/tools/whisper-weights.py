"""Adds Whisper's weights to whisper.cpp's model for tests, which has all else.

Usage: whisper-weights.py SAFETENSORS MODEL
"""

import json
import re
import struct
import sys

import numpy

# Each part of a Hugging Face name, and OpenAI's for it. The first that fits is taken.
NAMES: dict[str, str] = {
    "model.": "",
    "layers": "blocks",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
    "final_layer_norm": "mlp_ln",
    "_layer_norm": "_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
}

with open(sys.argv[1], "rb") as weights, open(sys.argv[2], "ab") as model:
    listing: dict[str, dict] = json.loads(weights.read(int.from_bytes(weights.read(8), "little")))
    listing.pop("__metadata__", None)
    data: bytes = weights.read()
    for old, tensor in listing.items():
        name = re.sub("|".join(map(re.escape, NAMES)), lambda part: NAMES[part[0]], old)
        values = numpy.frombuffer(data[slice(*tensor["data_offsets"])], "<f4")
        is_half = len(tensor["shape"]) > 1 and "positional" not in name
        shape = [*tensor["shape"], 1] if re.search(r"conv.\.bias", name) else tensor["shape"]
        model.write(struct.pack(f"<{3 + len(shape)}i", len(shape), len(name), is_half, *reversed(shape)))
        model.write(name.encode() + values.astype("<f2" if is_half else "<f4").tobytes())
