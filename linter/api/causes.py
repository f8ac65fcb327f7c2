"""The causes by which one rule silences another, for `Problem.covers` and `Context.reported`."""


class Cause:
    #: A tensor's name is wrong or its entry is lost, so no absence proves anything.
    NAMES = "names"
    #: A tensor's size is in dispute, and with it every total.
    SIZES = "sizes"
    #: The absence of the payloads is explained.
    PAYLOADS = "payloads"
    #: A payload's own table of contents cannot be trusted.
    WEIGHTS = "weights"
    #: One fault has upset the shapes of many tensors.
    SHAPES = "shapes"
    #: The tensors are reported as not fitting their architecture.
    ARCHITECTURE = "architecture"
    #: The config is reported as that of another model.
    CONFIG = "config"

    @staticmethod
    def absent(tensor: str) -> str:
        """This tensor is reported as absent."""
        return f"absent {tensor}"

    @staticmethod
    def misshapen(tensor: str) -> str:
        """This tensor's shape or dtype is reported, in whichever file it is written."""
        return f"misshapen {tensor}"

    @staticmethod
    def setting(key: str) -> str:
        """This key of the model's config is reported as wrong."""
        return f"setting {key}"

    @staticmethod
    def shared(payload: str) -> str:
        """Two entries name this payload, so it can fit only one of them."""
        return f"shared {payload}"

    @staticmethod
    def truncated(payload: str) -> str:
        """This payload ends before its tensors do, which explains a wrong checksum."""
        return f"truncated {payload}"
