"""Cell types of DNA fragments, and tumour fractions with intervals, from methylation sequencing.

`__init__.pyi` lists the public names. They load on first use, so that importing the package is instant.
"""

import lazy_loader

__version__ = "0.3.1"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
