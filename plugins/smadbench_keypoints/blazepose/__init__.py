"""BlazePose, the model of MediaPipe Pose, on the ncnn runtime.

The ``mediapipe`` and ``openvino`` packages send usage metrics, so neither is used. ncnn has no network code.
"""
