"""Answers `PredictRequest`s as TF Serving does, through the C++ session loader.

It never imports `keras_bert`. Run it as `session_server.py FOLDER...`: for each SavedModel it
replays the warm-up requests, then answers `FOLDER.requests` into `FOLDER.responses`.
"""

import sys

import tensorflow as tf
import tensorflow_text  # noqa: F401 (the server links its ops)
from tensorflow_serving.apis import predict_pb2, prediction_log_pb2


class Server:
    def __init__(self, folder):
        self.session = tf.compat.v1.Session(graph=tf.Graph())
        with self.session.graph.as_default():
            self.signatures = tf.compat.v1.saved_model.load(
                self.session, ["serve"], folder
            ).signature_def
        for record in tf.data.TFRecordDataset(f"{folder}/assets.extra/tf_serving_warmup_requests"):
            self.predict(
                prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
            )

    def predict(self, request):
        signature = self.signatures[request.model_spec.signature_name or "serving_default"]
        assert set(request.inputs) == set(signature.inputs)
        feeds = {
            signature.inputs[name].name: tf.make_ndarray(x) for name, x in request.inputs.items()
        }
        outputs = self.session.run({name: x.name for name, x in signature.outputs.items()}, feeds)
        response = predict_pb2.PredictResponse()
        for name, array in outputs.items():
            response.outputs[name].CopyFrom(
                tf.make_tensor_proto(array, signature.outputs[name].dtype)
            )
        return response


def to_request(inputs):
    request = predict_pb2.PredictRequest()
    for name, tensor in inputs.items():
        request.inputs[name].CopyFrom(tf.make_tensor_proto(tensor, tf.string))
    return request


def to_arrays(response):
    return {name: tf.make_ndarray(tensor) for name, tensor in response.outputs.items()}


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        server = Server(folder)
        with tf.io.TFRecordWriter(f"{folder}.responses") as writer:
            for record in tf.data.TFRecordDataset(f"{folder}.requests"):
                request = predict_pb2.PredictRequest.FromString(record.numpy())
                writer.write(server.predict(request).SerializeToString())
    assert "keras_bert" not in sys.modules
