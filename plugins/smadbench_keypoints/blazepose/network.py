"""Runs a TensorFlow Lite model on ncnn, on the CPU."""

from pathlib import Path
from tempfile import TemporaryDirectory

import ncnn
import numpy as np

from smadbench.frames import Image
from smadbench.numerics.arrays import Floats
from smadbench_keypoints.blazepose.conversion import INPUT_BLOB, convert_model


class Network:
    """A network that runs in float32 on one thread, so that its outputs do not depend on the core count.

    Parameters
    ----------
    content
        A ``.tflite`` file whose checksum has been verified.
    """

    def __init__(self, content: bytes) -> None:
        model = convert_model(content)
        self._output_blobs = model.output_blobs
        self._net = ncnn.Net()
        options = self._net.opt
        options.num_threads = 1
        options.use_vulkan_compute = False
        options.use_fp16_packed = False
        options.use_fp16_storage = False
        options.use_fp16_arithmetic = False
        options.use_bf16_packed = False
        options.use_bf16_storage = False
        # load_model_mem is declared to take a str, so the binary weights are loaded from a file.
        with TemporaryDirectory() as directory:
            weight_path = Path(directory, "model.bin")
            weight_path.write_bytes(model.weight_bytes)
            if status := self._net.load_param_mem(model.param_text) or self._net.load_model(str(weight_path)):
                raise RuntimeError(f"ncnn failed to load the model, with status {status}")

    def compute_outputs(self, tensor: Image, *output_names: str) -> list[Floats]:
        """Run the layers that the named outputs depend on.

        Parameters
        ----------
        tensor
            The normalised input, of shape (3, height, width).
        *output_names
            Names of the model's output tensors.

        Returns
        -------
        list of ndarray
            Each output, flattened in channels-last order.
        """
        tensor = np.ascontiguousarray(tensor, np.float32)
        outputs = []
        with self._net.create_extractor() as extractor:
            extractor.input(INPUT_BLOB, ncnn.Mat(tensor).clone())
            for output_name in output_names:
                parts = []
                for blob in self._output_blobs[output_name]:
                    status, matrix = extractor.extract(blob)
                    if status:
                        raise RuntimeError(f"ncnn failed to compute {output_name}, with status {status}")
                    parts.append(np.moveaxis(np.array(matrix), 0, -1).ravel())
                outputs.append(np.concatenate(parts))
        return outputs
