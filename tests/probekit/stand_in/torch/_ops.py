"""The two classes through which torch launches every kernel."""


class OpOverloadPacket:
    def __init__(self, name):
        self._name = name

    def __str__(self):
        return self._name

    def __call__(self, *tensors):
        pass


class OpOverload:
    def __call__(self, *tensors):
        pass
