# Pawl with bubblewrap, which runs its sandboxes inside this container. See docs/production.md.
FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/pawl \
    && /opt/pawl/bin/pip install --no-cache-dir --constraint /source/requirements/dev.lock /source

FROM python:3.11-slim-bookworm
# A sandbox sees this image's /usr, so what is installed here is also what the agent's shell has.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --no-create-home --home-dir /tmp pawl \
    && install --directory --owner pawl --group pawl --mode 700 /var/lib/pawl /var/lib/pawl-state
COPY --from=build /opt/pawl /opt/pawl
ENV PATH=/opt/pawl/bin:$PATH PAWL_HOME=/var/lib/pawl
USER pawl
VOLUME /var/lib/pawl
CMD ["pawl", "worker"]
