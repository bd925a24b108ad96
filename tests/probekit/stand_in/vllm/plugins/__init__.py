import os
from importlib.metadata import distributions


def load_general_plugins():
    for package in distributions(path=os.environ["PYTHONPATH"].split(os.pathsep)):
        for plugin in package.entry_points.select(group="vllm.general_plugins"):
            plugin.load()()
