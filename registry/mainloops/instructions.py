"""What every main loop asks of its matrix instruction."""

from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.atoms import Atom
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.hardware.targets import Target

# mma.sync reaches about this share of the rate of Hopper's wgmma.
_MMA_SYNC_EFFICIENCY = 0.62


def validate_atom_type(atom: Atom, dtype: DType, *, scaled: bool = False) -> None:
    if atom.is_scaled != scaled:
        raise ValueError(f"the kernel microscaled, and no other, has a scaled instruction ({atom})")
    if dtype.real not in atom.dtypes:
        raise ValueError(f"{atom} multiplies {' or '.join(map(str, atom.dtypes))}, not {dtype}")


def require_atom(atom: Atom, target: Target) -> None:
    refuse_unless(atom.name in target.atoms, f"{target} has no {atom}")


def matrix_efficiency(atom: Atom, target: Target) -> float:
    """The share of the target's best matrix rate that `atom` can reach."""
    outclassed = atom.lanes == "quads" and atom.group_waves == 1 and target.name == "sm_90a"
    return _MMA_SYNC_EFFICIENCY if outclassed and atom.dtypes[0].bits < 64 else 1
