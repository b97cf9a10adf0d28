"""The records that every source makes and every output reads; paths, patterns and units."""
