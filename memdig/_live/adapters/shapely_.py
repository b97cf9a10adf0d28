"""shapely's geometries, sized from their numbers of coordinates, rings and parts."""

from typing import Any

import numpy as np
import shapely

from .formula import UNKNOWN, Formula

# Measured with glibc's malloc. GEOS keeps three numbers for each coordinate, even in the plane.
_COORDINATE_BYTES = 24
# By GEOS's type id: point, line, ring, polygon, three collections of those, and a mixed one.
_OWN_BYTES = np.array([112, 144, 144, 224, 128, 128, 128, 128])
_PART_BYTES = np.array([0, 0, 0, 0, 120, 152, 232, 168])
_HOLE_BYTES = 152


def _geometries(objects: list[Any], _: set[Any]) -> Any:
    geometries = np.fromiter(objects, object, len(objects))
    kinds = shapely.get_type_id(geometries)
    sizes = (
        _OWN_BYTES[kinds]
        + _PART_BYTES[kinds] * shapely.get_num_geometries(geometries)
        + _HOLE_BYTES * shapely.get_num_interior_rings(geometries).astype(np.int64)
        + _COORDINATE_BYTES * shapely.get_num_coordinates(geometries).astype(np.int64)
    )
    # A prepared geometry has indexes too.
    return np.where(shapely.is_prepared(geometries), UNKNOWN, sizes)


FORMULAS = {"shapely.Geometry": Formula(_geometries)}
