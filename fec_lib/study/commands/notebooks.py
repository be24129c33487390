"""`fec-study all`, `scenes` and `lidar`: run notebooks, and make a report of them."""

from argparse import Namespace

from fec_lib.study.running import plan, runner
from fec_lib.study.running.execution import Kernel

_IMPORTS = {
    "scenes": ["fec_lib.study.experiments.scene_study", "fec_lib.scenes.plots.charts"],
    "lidar": ["fec_lib.study.experiments.lidar_study", "fec_lib.lidar.plots.maps"],
}


def run(args: Namespace) -> None:
    options = {name: getattr(args, name, "") for name in ("scheduler", "crs")}
    texts = args.parameters | {name: text for name, text in options.items() if text}
    with Kernel() as kernel:
        if not args.notebooks:  # It gets ready while the data is checked.
            kernel.start(imports=_IMPORTS["lidar" if args.command == "lidar" else "scenes"])
        if args.command == "all":
            jobs = plan.plan_everything(args.data, texts, args.out, args.notebooks)
        else:
            jobs = plan.plan_study(args.command, args.paths, texts, args.full, args.notebooks)
        runner.run(jobs, args.out, kernel)
    print(args.out / "index.html")
