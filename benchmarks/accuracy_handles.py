"""The accuracy benchmark's objects whose memory lies behind native handles.

The first ones have a formula in memdig. For those named `unseen_`, it has no code at all.
"""

import io
import pickle
import sys

import numpy as np
from accuracy_cases import labelled, names, noise, uses


def vectors(count, width):
    return noise(count, width).astype("f4")


def faiss_index(recipe, count, width, batches=1):
    index = sys.modules["faiss"].index_factory(width, recipe)
    index.train(vectors(3000, width))
    for batch in np.split(vectors(count, width), batches):
        index.add(batch)
    return index


@uses("xgboost", "sklearn")
def xgboost_classifier():
    return sys.modules["xgboost"].XGBClassifier(n_jobs=1, max_depth=9).fit(*labelled(4000))


@uses("xgboost", "sklearn.pipeline", "sklearn.preprocessing")
def xgboost_loaded_pipeline():
    stumps = sys.modules["xgboost"].XGBRegressor(n_estimators=600, max_depth=2, n_jobs=1)
    scaler = sys.modules["sklearn.preprocessing"].StandardScaler()
    pipeline = sys.modules["sklearn.pipeline"].make_pipeline(scaler, stumps)
    return pickle.loads(pickle.dumps(pipeline.fit(*labelled(500))))


@uses("lightgbm", "sklearn")
def lightgbm_classifier():
    return sys.modules["lightgbm"].LGBMClassifier(n_jobs=1, verbose=-1).fit(*labelled(4000))


@uses("lightgbm", "sklearn")
def lightgbm_wide_stumps():
    stumps = sys.modules["lightgbm"].LGBMRegressor(n_estimators=400, num_leaves=4, n_jobs=1)
    return stumps.set_params(verbose=-1).fit(*labelled(300, 200))


@uses("faiss")
def faiss_flat():
    return faiss_index("Flat", 21_000, 48, batches=3)


@uses("faiss")
def faiss_inverted():
    return faiss_index("IVF64,Flat", 20_000, 32)


@uses("faiss")
def faiss_compressed():
    return faiss_index("PCA16,IVF32,PQ4x4np", 60_000, 32)


@uses("faiss")
def faiss_graph():
    return faiss_index("HNSW12", 3000, 64)


@uses("hnswlib")
def hnswlib_index():
    index = sys.modules["hnswlib"].Index("cosine", 96)
    index.init_index(9000, M=8, ef_construction=16)
    index.add_items(vectors(4000, 96), num_threads=1)
    return index


@uses("shapely")
def shapely_shapes():
    shapely = sys.modules["shapely"]
    points = shapely.points(noise(4000, 2))
    return [points, shapely.buffer(points[:900], 0.2), shapely.linestrings(noise(900, 9, 2))]


@uses("shapely")
def shapely_collections():
    shapely = sys.modules["shapely"]
    boxes = shapely.box(*noise(4, 600, 5))
    return [shapely.multipolygons(boxes), shapely.multipoints(noise(300, 20, 2))]


@uses("igraph")
def igraph_tree():
    return sys.modules["igraph"].Graph.Tree(80_000, 3)


@uses("onnx")
def onnx_model():
    onnx = sys.modules["onnx"]
    weights = [onnx.numpy_helper.from_array(vectors(200, 200), f"layer{n}.w") for n in range(30)]
    nodes = [
        onnx.helper.make_node("MatMul", [f"x{n}", f"layer{n}.w"], [f"x{n + 1}"]) for n in range(30)
    ]
    model = onnx.helper.make_model(onnx.helper.make_graph(nodes, "chain", [], [], weights))
    return onnx.load_from_string(model.SerializeToString())


@uses("duckdb", oracle="resident")
def duckdb_table():
    connection = sys.modules["duckdb"].connect(config={"threads": 1})
    connection.execute("create table t as select range as n, random() as x from range(4000000)")
    return [connection, connection.cursor()]


@uses("tokenizers")
def unseen_tokenizer():
    tokenizers = sys.modules["tokenizers"]
    pieces = [(name, -1.0) for name in names(8000)]
    return tokenizers.Tokenizer(tokenizers.models.Unigram(pieces))


@uses("rdkit.Chem")
def unseen_molecules():
    return [sys.modules["rdkit.Chem"].MolFromSmiles("OCC(N)" * (1 + n % 9)) for n in range(300)]


@uses("lxml.etree")
def unseen_xml_element():
    rows = "".join(f'<row id="{n}">{name}</row>' for n, name in enumerate(names(9000)))
    return sys.modules["lxml.etree"].parse(io.StringIO(f"<table>{rows}</table>")).getroot()[7]


@uses("sqlite3")
def unseen_sqlite():
    connection = sys.modules["sqlite3"].connect(":memory:")
    connection.execute("create table t (name)")
    connection.executemany("insert into t values (?)", zip(names(60_000)))
    return connection


@uses("rpds")
def unseen_persistent_map():
    return sys.modules["rpds"].HashTrieMap(
        dict(zip(names(20_000), noise(20_000, 8).tolist(), strict=True))
    )


@uses("xgboost")
def unseen_training_matrix():
    return sys.modules["xgboost"].DMatrix(*labelled(30_000), nthread=1)


@uses("lightgbm")
def unseen_binned_dataset():
    options = {"verbose": -1, "num_threads": 1}
    return sys.modules["lightgbm"].Dataset(*labelled(60_000), params=options).construct()


@uses("faiss")
def unseen_binary_index():
    index = sys.modules["faiss"].IndexBinaryFlat(256)
    index.add(np.ones((70_000, 32), "u1"))
    return index


@uses("shapely")
def unseen_spatial_tree():
    shapely = sys.modules["shapely"]
    return shapely.STRtree(shapely.points(noise(15_000, 2)))


@uses("google.protobuf.struct_pb2")
def unseen_protobuf():
    message = sys.modules["google.protobuf.struct_pb2"].Struct()
    message.update(dict.fromkeys(names(12_000), 1.5))
    return message
