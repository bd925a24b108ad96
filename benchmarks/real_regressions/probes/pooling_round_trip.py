"""Default pooling parameters don't survive the trip to the engine's process."""

import msgspec
from vllm.pooling_params import PoolingParams

sent = msgspec.msgpack.encode(PoolingParams())
msgspec.msgpack.decode(sent, type=PoolingParams)
