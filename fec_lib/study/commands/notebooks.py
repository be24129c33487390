"""`fec-study all`, `scenes` and `lidar`: run notebooks, and make a report of them."""

from argparse import Namespace

from fec_lib.study.running import plan, runner


def run(args: Namespace) -> None:
    options = {name: getattr(args, name, "") for name in ("scheduler", "crs")}
    texts = args.parameters | {name: text for name, text in options.items() if text}
    if args.command == "all":
        jobs = plan.plan_everything(args.data, texts, args.out, args.notebooks)
    else:
        jobs = plan.plan_study(args.command, args.paths, texts, args.full, args.notebooks)
    runner.run(jobs, args.out)
    print(args.out / "index.html")
