FROM python:3.11-slim
COPY pyproject.toml README.md requirements.txt /source/
COPY heeler /source/heeler
RUN pip install --no-cache-dir --constraint /source/requirements.txt /source && rm -r /source
USER 65532:65532
WORKDIR /tmp
ENV XDG_STATE_HOME=/tmp
ENTRYPOINT ["heeler"]
