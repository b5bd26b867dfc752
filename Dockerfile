# Any image with Python 3.11 or later, its venv module, pip and the public CAs.
ARG BASE=docker.io/library/python:3.13-slim

FROM $BASE AS build
WORKDIR /src
COPY pyproject.toml README.md ./
COPY bot bot
RUN python3 -m venv --without-pip /opt/pending-bot
RUN python3 -m pip --python /opt/pending-bot/bin/python install --no-cache-dir .

FROM $BASE
COPY --from=build /opt/pending-bot /opt/pending-bot
ENV PATH=/opt/pending-bot/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1 PENDING_BOT_HOST=0.0.0.0
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["pending-bot"]
CMD ["serve"]
