# The peers that only the benchmark needs. `make bench` creates them; see tools/setup_env.py.
name: firn-peers
channels:
  - conda-forge
dependencies:
  - seaweedfs=4.18
  - s3fs-fuse=1.97
