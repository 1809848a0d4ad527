import argparse
import importlib
from pathlib import Path

from bench.harness import Setup


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description="Times Treadle and its peers in turns.")
    parser.add_argument("--treadle", type=Path, default=Path("build/treadle"))
    parser.add_argument("--work", type=Path, default=Path("build/bench"), help="for exported models and engines")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each gets; its best median counts")
    parser.add_argument("--seconds", type=float, default=0.5, help="of each turn")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", action="append", default=[], metavar="WORKLOAD")
    suites = parser.add_subparsers(dest="suite", required=True)
    suites.add_parser("cpu", help="against ONNX Runtime and OpenVINO")
    suites.add_parser("narrow", help="int8 and bfloat16 on the CPU, against ONNX Runtime and OpenVINO")
    suites.add_parser("narrow_gpu", help="calibrated int8 and fp8 on the GPU, against fp16")
    text = suites.add_parser("narrow_text", help="dynamically quantised text models against ONNX Runtime")
    text.add_argument("paths", nargs="+", type=Path, metavar="MODEL")
    suites.add_parser("attention", help="transformers on the CPU, against ONNX Runtime and OpenVINO")
    decoding = suites.add_parser("decoding", help="greedy decoding with a key-value cache, against ONNX Runtime")
    decoding.add_argument("paths", nargs="+", type=Path, metavar="FOLDER", help="as Optimum exports it")
    suites.add_parser("gpu", help="against PyTorch, cuDNN and JAX")
    suites.add_parser("breadth_gpu", help="transformers and today's convolutional networks, against torch.compile")
    suites.add_parser("decoder_gpu", help="a token from a decoder with a key-value cache, against torch.compile")
    suites.add_parser("loops", help="an LSTM written as a Loop against its LSTM form, at growing lengths")
    suites.add_parser("growth", help="build and loop times at ten times the size, and subnormal numbers")
    suites.add_parser("ragged", help="calls of unequal sizes through run_many")
    suites.add_parser("startup", help="load time and memory against ONNX Runtime")
    suites.add_parser("library", help="a streamed step from C++ and from Python")
    suites.add_parser("streams", help="a streamed step, and a tick of a fleet, on each device")
    suites.add_parser("cluster", help="Ray Data's throughput and the server's latency")
    suites.add_parser("nms", help="non-maximum suppression against ONNX Runtime")
    suites.add_parser("beam", help="a line read with a beam search, at growing widths and lengths")
    suites.add_parser("triton", help="serving: latency, throughput and memory; --only takes those words")
    suites.add_parser("lines", help="treadle ocr on thousands of files, with --only cpu or --only cuda")
    suites.add_parser("documents", help="turned pages, columns, a fax and a PDF against RapidOCR")
    suites.add_parser("video", help="a GStreamer pipeline's memory over 10,000 frames")
    cases = suites.add_parser("cases", help="a folder of ONNX test cases against ONNX Runtime")
    cases.add_argument("paths", nargs=1, type=Path, metavar="FOLDER")
    pages = suites.add_parser("pages", help="reading whole pages against ONNX Runtime with OpenCV")
    pages.add_argument("paths", nargs=3, type=Path, metavar="PATH", help="a DB detector, a CTC reader and its alphabet")
    options = parser.parse_args()

    options.work.mkdir(parents=True, exist_ok=True)
    setup = Setup(options.treadle, options.work, options.rounds, options.seconds, options.threads, options.only)
    # Each suite has peers of its own, which the others' machines may lack.
    importlib.import_module(f"bench.{options.suite}").run(setup, *vars(options).get("paths", ()))


if __name__ == "__main__":
    main()
