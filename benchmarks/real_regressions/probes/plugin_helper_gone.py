"""A plugin fails at import, since a helper that it uses has gone."""

from vllm.config.utils import handle_deprecated  # noqa: F401
