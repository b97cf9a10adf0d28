from ..kernels.vectors import nearest_marked as nearest_marked
