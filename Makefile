# Every target does its own set-up. Pass flags to the server as `make run ARGS="--listen 127.0.0.1:9000"`.
ENV := $(shell python3 tools/setup_env.py toolchain --path)
PY := $(shell python3 tools/setup_env.py clients --path)
CACHE := $(dir $(ENV))
PREFIX ?= $(HOME)/.local
CXX_FILES = $(shell find src bench fuzz -name '*.cpp' -o -name '*.h')

export PATH := $(PY)/bin:$(ENV)/bin:$(PATH)
export CCACHE_DIR ?= $(CACHE)ccache
# Lets another clone reuse this one's objects, precompiled headers included.
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1
export CCACHE_SLOPPINESS := pch_defines,time_macros,include_file_mtime,include_file_ctime
export AWS_EC2_METADATA_DISABLED := true

.PHONY: run build install package test test-long sanitize fuzz lint format bench clean toolchain node clients engines peers lock configure
.NOTPARALLEL:

run: build
	@exec build/bin/firn serve --sign-in-link $(ARGS)

build: configure
	@$(ENV)/bin/cmake --build build --target firn

install: build
	@$(ENV)/bin/python tools/package.py install "$(DESTDIR)$(PREFIX)"

package: build
	@$(ENV)/bin/python tools/package.py tarball dist
	@$(ENV)/bin/python tools/package.py conda dist

test: configure clients engines
	$(ENV)/bin/cmake --build build
	$(PY)/bin/pytest $(ARGS)
	$(if $(ARGS),,$(PY)/bin/pytest --db postgres -m "not files_only" --ignore tests/engines)

test-long: configure clients
	$(ENV)/bin/cmake --build build --target firn firn_tests
	FIRN_SEEDS=1-20000 build/bin/firn_tests --gtest_filter='Simulation.*'
	SQL_MODEL_SEEDS=40 $(PY)/bin/pytest tests/test_sql_model.py
	FOLLOW_KILLS=100 $(PY)/bin/pytest tests/test_follow_model.py
	$(PY)/bin/python -m tools.break_rules
	$(PY)/bin/python -m tools.sanitize tests

sanitize: configure clients
	$(PY)/bin/python -m tools.sanitize tests $(ARGS)

fuzz: build clients
	$(PY)/bin/python -m tools.sanitize fuzz $(ARGS)
	$(if $(ARGS),,$(PY)/bin/python -m tools.fuzz_api)

lint: configure clients
	@$(ENV)/bin/clang-format --dry-run --Werror $(CXX_FILES)
	$(PY)/bin/ruff check
	$(PY)/bin/ruff format --check
	$(PY)/bin/mypy
	$(PY)/bin/python tools/build_web.py --run lint
	$(PY)/bin/python tools/tidy.py --env $(ENV) --cache $(CACHE)tidy

format: clients
	@$(ENV)/bin/clang-format -i $(CXX_FILES)
	$(PY)/bin/ruff format
	$(PY)/bin/python tools/build_web.py --run format

bench: build clients engines peers
	@$(ENV)/bin/cmake --build build --target bench_clients
	$(PY)/bin/python -m bench $(ARGS)

clean:
	rm -rf build

toolchain node clients engines peers lock:
	@python3 tools/setup_env.py $@

# A build folder made with another toolchain starts afresh.
configure: toolchain node
	@test -f build/build.ninja && grep -qs 'CMAKE_PREFIX_PATH.*=$(ENV)$$' build/CMakeCache.txt || \
	  $(ENV)/bin/cmake --fresh -S . -B build -G Ninja --log-level=WARNING \
	    -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH=$(ENV) \
	    -DCMAKE_CXX_COMPILER=$$(echo $(ENV)/bin/*-conda-linux-gnu-g++) \
	    -DCMAKE_C_COMPILER=$$(echo $(ENV)/bin/*-conda-linux-gnu-gcc) \
	    -DCMAKE_CXX_COMPILER_LAUNCHER=$(ENV)/bin/ccache
	@$(ENV)/bin/cmake --build build --target build.ninja >/dev/null
