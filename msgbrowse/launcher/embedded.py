"""Runs the llama.cpp server of the xllamacpp package until stdin closes. Argument: a ServerConfig as JSON.

The package parses no command line and no config.ini, so this module sets the equivalent of the options that `server`
passes to llama-server. A separate process keeps llama.cpp's log and its crashes away from the user.
"""

import json
import os
import sys

import xllamacpp

from msgbrowse.launcher.server import ERRORS_ONLY_VERBOSITY, HOST, ServerConfig


def build_params(config: ServerConfig) -> xllamacpp.CommonParams:
    params = xllamacpp.CommonParams()
    params.model.path = config.weights_path
    params.model_alias = {config.model_name}
    params.hostnames = [HOST]
    params.port = config.port
    params.n_parallel = config.slot_count
    params.n_ctx = config.slot_count * config.context_tokens
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = config.thread_count
    params.kv_unified = False
    params.cache_ram_mib = config.prompt_cache_mib
    params.use_jinja = True
    params.chat_template = config.chat_template or ""
    params.enable_reasoning = 0
    params.default_template_kwargs = {"enable_thinking": "false"}
    params.cors_origins = config.origin
    params.endpoint_slots = False
    params.ui = False
    params.offline = True
    params.verbosity = ERRORS_ONLY_VERBOSITY
    return params


if __name__ == "__main__":
    try:
        # The server handles requests on its own threads for as long as it is referenced.
        server = xllamacpp.Server(build_params(ServerConfig(**json.loads(sys.argv[1]))))
    except Exception as error:
        sys.exit(str(error))
    sys.stdin.read()
    os._exit(0)  # the server's destructor would wait for abandoned requests
