"""Nights of a made-up project, watched by the real policy and searched by the real search."""
