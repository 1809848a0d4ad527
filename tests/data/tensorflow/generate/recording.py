"""Saves a model as NAME.pb or the folder NAME, and its runs as NAME.npz with keys SET/in/NAME and SET/out/NAME."""

import contextlib
import shutil
import zlib
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

FOLDER = Path(__file__).resolve().parent.parent
RECIPES = {}
rng = np.random.RandomState()


def normal(*shape, scale=1.0):
    return (rng.standard_normal(shape) * scale).astype(np.float32)


def uniform(*shape):
    return rng.uniform(size=shape).astype(np.float32)


def below(limit, *shape):
    return rng.randint(limit, size=shape).astype(np.int32)


def weights(*shape):
    return tf.constant(normal(*shape, scale=0.4))


def recipe(name, write):
    def run():
        rng.seed(zlib.crc32(name.encode()))
        write()

    RECIPES[name] = run


def save_runs(name, feeds, run):
    arrays = {}
    for number, feed in enumerate(feeds):
        arrays |= {f"{number}/in/{key}": value for key, value in feed.items()}
        arrays |= {f"{number}/out/{key}": np.asarray(value) for key, value in run(feed).items()}
    np.savez_compressed(FOLDER / f"{name}.npz", **arrays)


def specs(feeds):
    """A size that differs among the feeds is free."""
    result = {}
    for key in feeds[0]:
        arrays = [np.asarray(feed[key]) for feed in feeds]
        shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*(a.shape for a in arrays), strict=True)]
        result[key] = tf.TensorSpec(shape, arrays[0].dtype, key)
    return result


@contextlib.contextmanager
def control_flow_version(version):
    if version == 1:
        tf.compat.v1.disable_control_flow_v2()
    yield
    tf.compat.v1.enable_control_flow_v2()


def graph_of(build, feeds, version):
    """The graph, and its outputs by name. Those whose value is a list or tuple are numbered."""
    with control_flow_version(version), tf.Graph().as_default() as graph:
        inputs = {key: tf.compat.v1.placeholder(spec.dtype, spec.shape, key) for key, spec in specs(feeds).items()}
        with tf.name_scope("n"):
            results = build(**inputs)
        outputs = {}
        for key, result in results.items():
            parts = tf.nest.flatten(result)
            for i, part in enumerate(parts):
                name = key if len(parts) == 1 else f"{key}_{i}"
                outputs[name] = tf.identity(part, name=name)
    return graph, outputs


def runner(session, outputs):
    return lambda feed: session.run(outputs, {f"{key}:0": value for key, value in feed.items()})


def write_graph(name, graph_def):
    for node in [*graph_def.node, *(n for function in graph_def.library.function for n in function.node_def)]:
        node.ClearField("experimental_type")
        node.ClearField("experimental_debug_info")
    graph_def.ClearField("debug_info")
    (FOLDER / f"{name}.pb").write_bytes(graph_def.SerializeToString(deterministic=True))


def frozen(make_feeds, version=2, like=None):
    """A graph built in a session, with control flow of that version. `like` gives the answers, if it cannot."""

    def register(build):
        def write():
            feeds = make_feeds()
            state = rng.get_state()
            graph, outputs = graph_of(build, feeds, version)
            write_graph(build.__name__, tf.compat.v1.graph_util.extract_sub_graph(graph.as_graph_def(), list(outputs)))
            if like:
                rng.set_state(state)
                graph, outputs = graph_of(like, feeds, version)
            with tf.compat.v1.Session(graph=graph) as session:
                save_runs(build.__name__, feeds, runner(session, outputs))

        recipe(build.__name__, write)
        return build

    return register


def traced(name, make_feeds, make_function, lower):
    """A tf.function frozen as TensorFlow 2 does it, its control flow left functional or lowered."""

    def write():
        feeds = make_feeds()
        function = tf.function(make_function())
        concrete = function.get_concrete_function(*specs(feeds).values())
        result = convert_variables_to_constants_v2(concrete, lower_control_flow=lower)
        write_graph(name, result.graph.as_graph_def())
        names = [output.op.name for output in result.outputs]
        save_runs(name, feeds, lambda feed: dict(zip(names, result(*map(tf.constant, feed.values())), strict=True)))

    recipe(name, write)


def saved_model(make_feeds):
    """The function saves a model in the folder that it is given, with inputs like the specs that it is given."""

    def register(save):
        def write():
            feeds, folder = make_feeds(), FOLDER / save.__name__
            shutil.rmtree(folder, ignore_errors=True)
            save(str(folder), specs(feeds))
            for unread in ("fingerprint.pb", "keras_metadata.pb"):
                (folder / unread).unlink(missing_ok=True)

            def run(feed):
                model = tf.saved_model.load(str(folder))
                outputs = model.signatures["serving_default"](**{key: tf.constant(x) for key, x in feed.items()})
                return dict(sorted(outputs.items()))

            save_runs(save.__name__, [dict(sorted(feed.items())) for feed in feeds], run)

        recipe(save.__name__, write)

    return register
