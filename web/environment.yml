# What builds the console. `make` creates it; see tools/setup_env.py.
name: firn-web
channels:
  - conda-forge
dependencies:
  - nodejs=24.16.0
