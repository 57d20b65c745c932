# Everything that builds and runs firn. `make` creates it; see tools/setup_env.py.
name: firn
channels:
  - conda-forge
dependencies:
  - gxx_linux-64=15.3.0
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - mold=2.40.4
  - pkg-config=0.29.2
  - libarrow=25.0.0
  - libparquet=25.0.0
  - libduckdb=1.5.1
  - libutf8proc=2.11.3
  - libedit=3.1.20260512
  - libiconv=1.18
  - aws-sdk-cpp=1.11.833
  - aws-checksums=0.2.10
  - libboost-devel=1.91.0
  - cli11=2.7.2
  - spdlog=1.17.0
  - fmt=12.1.0
  - pugixml=1.15
  - croaring=4.7.0
  - libsqlite=3.54.1
  - libcurl=8.23.0
  - openssl=3.6.5
  - zlib=1.3.2
  - snappy=1.2.2
  - zstd=1.5.7
  - gtest=1.17.0
  - rapidcheck=2023.4.13
  - clang=22.1.0
  - clang-tools=22.1.0
  - minio-server=2025.01.20.14.49.07
  - python=3.12.15
  - pip
