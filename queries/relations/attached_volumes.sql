-- One row per volume that has to be attached to a node before a pod can use it. A CSI driver is taken
-- to need that unless its CSIDriver says otherwise. A volume that is yet to be made goes by the name
-- class/NAME. A provisioner with a slash in its name is no CSI driver.
WITH driven AS (
    SELECT name AS volume_name, driver FROM volumes WHERE driver IS NOT NULL
    UNION ALL
    SELECT 'class/' || name, provisioner
    FROM storage_classes
    WHERE regexp_full_match(
        provisioner, '[^/]+|kubernetes\.io/(aws-ebs|azure-disk|cinder|gce-pd|portworx-volume|vsphere-volume)'
    )
)

SELECT volume_name FROM driven WHERE driver NOT IN (SELECT name FROM csi_drivers WHERE NOT needs_attachment)
