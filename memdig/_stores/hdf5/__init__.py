"""HDF5 files, through h5py. Import these modules only once h5py is known to be there."""
