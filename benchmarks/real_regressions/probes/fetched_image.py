"""An image that vLLM fetched itself isn't accepted as a prompt's image."""

import base64
import io

from PIL import Image
from vllm.multimodal.parse import MultiModalDataParser
from vllm.multimodal.utils import fetch_image

png = io.BytesIO()
Image.new("RGB", (8, 8)).save(png, "PNG")
image = fetch_image("data:image/png;base64," + base64.b64encode(png.getvalue()).decode())
items = MultiModalDataParser().parse_mm_data({"image": image})
assert items.get_count("image") == 1
