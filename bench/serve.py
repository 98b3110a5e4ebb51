"""Compares the tokens a second that `pumice serve` delivers with those of `pumice bench llm` at the same batch size.

For each size, so many clients each send requests for a one-token prompt, one after another, over loopback. The time
runs from the first request to the last byte. They sample as `bench llm` does in its "sample" test; its "generate" test
chooses no tokens at all. Other options, such as --device, go to both commands. Needs only the standard library."""

import argparse
import asyncio
import json
import os
import re
import subprocess
import time

SAMPLING = {"temperature": 0.7, "top_k": 40, "top_p": 0.95}


async def complete(port: int, request: dict[str, object]) -> int:
    """Sends one request, reads the reply to its end, and gives the count of tokens that it reports."""
    body = json.dumps(request)
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(
        f"POST /v1/completions HTTP/1.0\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )
    reply = await reader.read()
    writer.close()
    count = re.search(rb'"completion_tokens":(\d+)', reply)
    if not count:
        raise SystemExit(f"a request failed: {reply[-500:]!r}")
    return int(count[1])


async def load(port: int, clients: int, requests: int, tokens: int, stream: bool) -> float:
    """Tokens a second, of all clients together."""

    async def client(index: int) -> int:
        request = SAMPLING | {"prompt": [index], "max_tokens": tokens, "ignore_eos": True, "stream": stream}
        request["stream_options"] = {"include_usage": True}
        return sum([await complete(port, request | {"seed": seed}) for seed in range(requests)])

    start = time.perf_counter()
    counts = await asyncio.gather(*map(client, range(clients)))
    return sum(counts) / (time.perf_counter() - start)


def time_server(options: argparse.Namespace, shared: list[str], clients: int) -> dict[str, float]:
    command = [options.pumice, "serve", *shared, "--port", "0", "--context", str(options.generate + 1)]
    environment = {name: value for name, value in os.environ.items() if name != "PUMICE_API_KEY"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            notices = ""
            while not (address := re.search(r"127\.0\.0\.1:(\d+)/v1", notices)):
                line = server.stderr.readline() if server.stderr else ""
                if not line:
                    raise SystemExit(f"the server did not start: {notices}")
                notices += line
            port = int(address[1])
            asyncio.run(load(port, clients, 1, min(options.generate, 8), stream=True))
            return {
                name: asyncio.run(load(port, clients, options.repeats, options.generate, stream))
                for name, stream in {"whole": False, "streamed": True}.items()
            }
        finally:
            server.terminate()


def time_bench(options: argparse.Namespace, shared: list[str]) -> dict[str, float]:
    command = [
        options.pumice,
        "bench",
        "llm",
        *shared,
        "-p",
        "0",
        "-n",
        options.generate,
        "-r",
        options.repeats,
        "--json",
    ]
    result = json.loads(subprocess.check_output(list(map(str, command))))
    return {name: result[f"{name}_tokens_per_s"] for name in ("generate", "sample")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("pumice", help="the command")
    parser.add_argument("model", help="a model with a tokenizer")
    parser.add_argument("--sequences", type=int, nargs="+", default=[1, 8, 32], help="the batch sizes")
    parser.add_argument("-n", "--generate", type=int, default=256, help="tokens in each answer")
    parser.add_argument("-r", "--repeats", type=int, default=3, help="requests from each client")
    options, others = parser.parse_known_args()
    print("sequences  bench: generate    sample  server: whole  streamed  streamed/generate  streamed/sample")
    for clients in options.sequences:
        shared = [options.model, "--sequences", str(clients), *others]
        bench, server = time_bench(options, shared), time_server(options, shared, clients)
        print(
            f"{clients:9} {bench['generate']:16.1f} {bench['sample']:9.1f} {server['whole']:14.1f}"
            f" {server['streamed']:9.1f} {server['streamed'] / bench['generate']:18.1%}"
            f" {server['streamed'] / bench['sample']:16.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
