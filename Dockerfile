# The service, in the screening-only install. This file has never been built.
#
#   docker build -t grl-screening .
#   docker run -p 127.0.0.1:8000:8000 grl-screening
#   docker run -p 127.0.0.1:8000:8000 -v "$PWD/detector.onnx:/detector.onnx:ro" grl-screening \
#       serve /detector.onnx --host 0.0.0.0

# onnxruntime has no build for Python 3.15.
FROM python:3.14-slim

RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --no-compile /source/plugins/screening_only

RUN useradd --create-home --uid 10001 grl
USER 10001
WORKDIR /home/grl

EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health')"]
ENTRYPOINT ["grl"]
CMD ["serve", "grl_open", "--host", "0.0.0.0"]
