# Programs for the tests alone. `make test` creates it; see tools/setup_env.py.
name: firn-engines
channels:
  - conda-forge
dependencies:
  - openjdk=17.0.18
  - maven=3.9.16
  - trino-server=434
  - prometheus=2.34.0
  - psqlodbc=17_00_0002
