"""`fec-study cache`: the cache's place and size."""

from argparse import Namespace

from fec_lib.study.cache import cache_folder, cache_size, clear_cache


def run(args: Namespace) -> None:
    if args.action == "clear":
        clear_cache()
    print(f"{cache_folder()}: {cache_size() / 1e6:,.1f} MB")
