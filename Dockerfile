FROM python:3.11-slim

RUN pip install --no-cache-dir uv==0.14.0 && useradd --uid 10001 acuse
ENV UV_PROJECT_ENVIRONMENT=/opt/acuse UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
WORKDIR /srv/acuse

# The locked dependencies first: a change to the code keeps this layer.
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-default-groups --no-install-project
COPY . .
RUN uv sync --frozen --no-default-groups

USER 10001
ENV PATH=/opt/acuse/bin:$PATH PORT=8000
EXPOSE 8000
CMD ["acuse", "web"]
