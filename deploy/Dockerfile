# From the repository's root: docker build --file deploy/Dockerfile --tag sepsis-cds .
#
# The default database is a file in /home/sepsis-cds. Give that volume a name, or a new container starts with no
# alerts, answers or audit: docker run --volume sepsis-cds:/home/sepsis-cds ...
FROM python:3.12-slim AS build
ARG EXTRAS=postgresql
COPY pyproject.toml requirements.txt README.md /source/
COPY models /source/models
COPY fhir_mappings /source/fhir_mappings
COPY cds_service /source/cds_service
RUN python -I -m venv /opt/sepsis-cds \
 && /opt/sepsis-cds/bin/pip install --no-cache-dir --constraint /source/requirements.txt "/source[$EXTRAS]"

FROM python:3.12-slim
# LightGBM needs libgomp.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/* \
 && useradd --system --uid 10001 --create-home sepsis-cds
COPY --from=build /opt/sepsis-cds /opt/sepsis-cds
ENV PATH=/opt/sepsis-cds/bin:$PATH SEPSIS_CDS_HOST=0.0.0.0
# A number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /home/sepsis-cds
VOLUME /home/sepsis-cds
EXPOSE 8000
ENTRYPOINT ["sepsis-cds"]
CMD ["serve"]
