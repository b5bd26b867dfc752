FROM python:3.13-slim AS build
WORKDIR /src
COPY pyproject.toml README.md ./
COPY bot bot
RUN python -m venv --without-pip /opt/pending-bot
RUN python -m pip --python /opt/pending-bot/bin/python install --no-cache-dir .

FROM python:3.13-slim
COPY --from=build /opt/pending-bot /opt/pending-bot
ENV PATH=/opt/pending-bot/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["pending-bot"]
CMD ["serve"]
