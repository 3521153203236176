# Written by .ci/stubs.py.
import types


COMPILER: str

def kernels() -> str: ...

def available_kernels() -> list: ...

def use_kernels(arg: str, /) -> None: ...

def count_bytes(arg0: object, arg1: object, /) -> None: ...

SLACK: int

MOST_RUN_BLOCK: int

def pack_runs(arg0: object, arg1: int, arg2: int, arg3: object, /) -> object: ...

def is_constant(arg: object, /) -> bool: ...

def encode(lanes: object, scratch: object, scaling: tuple[float, float] | None, probe_above: int) -> tuple: ...

class Edits:
    @property
    def nbytes(self) -> int: ...

    @property
    def reach(self) -> int: ...

    def apply(self, arg0: object, arg1: int, /) -> None: ...

class Payload:
    def __init__(self, arg0: str, arg1: bytes, arg2: int, /) -> None: ...

    def decode(self, arg0: object, arg1: int, /) -> None: ...

    def decode_whole(self, arg: object, /) -> None: ...

    def merged(self, arg0: Edits, arg1: object, /) -> object: ...

PAGE: int

def before_fork() -> None: ...

def after_fork() -> None: ...

def forget_readers() -> None: ...

def edit_bytes() -> int: ...

class Place:
    def __init__(self, arg0: int, arg1: int, /) -> None: ...

    def was_used(self) -> bool: ...

    def clear(self) -> None: ...

    def set(self, arg: object, /) -> None: ...

class Slots:
    def __init__(self, arg0: list, arg1: list, arg2: int, /) -> None: ...

    @property
    def version(self) -> int: ...

    def copy(self, arg0: int, arg1: int, /) -> Slots: ...

    def get(self, arg: int, /) -> tuple: ...

    def edited(self, arg: bool, /) -> list: ...

    def stored_nbytes(self) -> int: ...

    def put(self, number: int, tile: object, stamp: int | None, is_change: bool) -> bool: ...

    def read(self, layout: object, out: object, axis: int = 0, steps: object | None = None) -> bool: ...

    def write(self, layout: object, values: object, axis: int = 0, steps: object | None = None, stamp: int | None = None) -> tuple: ...

def read_runs(arg0: int, arg1: object, arg2: object, /) -> bool: ...

class FileMap:
    def __init__(self, arg0: int, arg1: int, /) -> None: ...

    def read(self, arg0: object, arg1: object, /) -> bool: ...

def has_loop(arg0: object, arg1: object, /) -> bool: ...

def report_flags(arg0: str, arg1: int, /) -> None: ...

def running_sums(values: object, out: object, carry: object | None) -> int: ...

class Program:
    def __init__(self, arg0: list, arg1: bool, /) -> None: ...

class Run:
    def __init__(self, arg0: Program, arg1: list, arg2: tuple, arg3: list, arg4: int, /) -> None: ...

    def store(self, arg: object, /) -> tuple: ...

    def sum(self, totals: object, grid: tuple, weights: object | None) -> tuple: ...

    def extreme(self, arg0: object, arg1: tuple, arg2: object, /) -> tuple: ...

    def moments(self, arg: object, /) -> tuple: ...

class Port:
    memory: types.MemberDescriptorType = ...

    start: types.MemberDescriptorType = ...

    limit: types.MemberDescriptorType = ...

    is_open: types.MemberDescriptorType = ...

    is_dirty: types.MemberDescriptorType = ...

    is_used: types.MemberDescriptorType = ...

    is_overdrawn: types.MemberDescriptorType = ...

    slots: getset_descriptor = ...

def open_port(arg0: object | None, arg1: object, arg2: object, arg3: int, arg4: int, /) -> bool: ...

def close_port(arg0: object, arg1: bool, /) -> None: ...

class Home:
    derived: types.MemberDescriptorType = ...

    root: getset_descriptor = ...

    scope: getset_descriptor = ...

    layout: getset_descriptor = ...

    buffer: getset_descriptor = ...

    busy: getset_descriptor = ...

class Handle:
    def __lt__(self, value, /):
        """Return self<value."""

    def __le__(self, value, /):
        """Return self<=value."""

    def __eq__(self, value, /):
        """Return self==value."""

    def __ne__(self, value, /):
        """Return self!=value."""

    def __gt__(self, value, /):
        """Return self>value."""

    def __ge__(self, value, /):
        """Return self>=value."""

    def __add__(self, value, /):
        """Return self+value."""

    def __radd__(self, value, /):
        """Return value+self."""

    def __sub__(self, value, /):
        """Return self-value."""

    def __rsub__(self, value, /):
        """Return value-self."""

    def __mul__(self, value, /):
        """Return self*value."""

    def __rmul__(self, value, /):
        """Return value*self."""

    def __mod__(self, value, /):
        """Return self%value."""

    def __rmod__(self, value, /):
        """Return value%self."""

    def __pow__(self, value, mod=None, /):
        """Return pow(self, value, mod)."""

    def __rpow__(self, value, mod=None, /):
        """Return pow(value, self, mod)."""

    def __neg__(self, /):
        """-self"""

    def __pos__(self, /):
        """+self"""

    def __abs__(self, /):
        """abs(self)"""

    def __invert__(self, /):
        """~self"""

    def __lshift__(self, value, /):
        """Return self<<value."""

    def __rlshift__(self, value, /):
        """Return value<<self."""

    def __rshift__(self, value, /):
        """Return self>>value."""

    def __rrshift__(self, value, /):
        """Return value>>self."""

    def __and__(self, value, /):
        """Return self&value."""

    def __rand__(self, value, /):
        """Return value&self."""

    def __xor__(self, value, /):
        """Return self^value."""

    def __rxor__(self, value, /):
        """Return value^self."""

    def __or__(self, value, /):
        """Return self|value."""

    def __ror__(self, value, /):
        """Return value|self."""

    def __iadd__(self, value, /):
        """Return self+=value."""

    def __isub__(self, value, /):
        """Return self-=value."""

    def __imul__(self, value, /):
        """Return self*=value."""

    def __imod__(self, value, /):
        """Return self%=value."""

    def __ipow__(self, value, /):
        """Return self**=value."""

    def __ilshift__(self, value, /):
        """Return self<<=value."""

    def __irshift__(self, value, /):
        """Return self>>=value."""

    def __iand__(self, value, /):
        """Return self&=value."""

    def __ixor__(self, value, /):
        """Return self^=value."""

    def __ior__(self, value, /):
        """Return self|=value."""

    def __floordiv__(self, value, /):
        """Return self//value."""

    def __rfloordiv__(self, value, /):
        """Return value//self."""

    def __truediv__(self, value, /):
        """Return self/value."""

    def __rtruediv__(self, value, /):
        """Return value/self."""

    def __ifloordiv__(self, value, /):
        """Return self//=value."""

    def __itruediv__(self, value, /):
        """Return self/=value."""

    def __matmul__(self, value, /):
        """Return self@value."""

    def __rmatmul__(self, value, /):
        """Return value@self."""

    def __getitem__(self, key, /):
        """Return self[key]."""

    def __setitem__(self, key, value, /):
        """Set self[key] to value."""

    def __delitem__(self, key, /):
        """Delete self[key]."""

    __hash__: None = None

class Shortcut:
    def __call__(self, /, *args, **kwargs):
        """Call self as a function."""

    def __getattribute__(self, name, /):
        """Return getattr(self, name)."""

    def __get__(self, instance, owner=None, /):
        """Return an attribute of instance, which is of type owner."""

    __vectorcalloffset__: types.MemberDescriptorType = ...

    __wrapped__: types.MemberDescriptorType = ...

def shortcut(arg0: object, arg1: object, /) -> object: ...

def start_fast_path(arg0: dict, /, **kwargs) -> None: ...
