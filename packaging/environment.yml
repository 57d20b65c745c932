# What `make package` needs besides the toolchain; see tools/package.py.
name: firn-packing
channels:
  - conda-forge
dependencies:
  - rattler-build=0.63.0
