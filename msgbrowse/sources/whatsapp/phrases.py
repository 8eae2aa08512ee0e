"""The phrases that WhatsApp generates under a sender's label, in its major languages. Structure is checked first."""

import re
from functools import partial

_compile_pattern = partial(re.compile, flags=re.IGNORECASE)

OMITTED = (
    r"(omitted|weggelassen|ausgeschlossen|omitid[oa]s?|omise?s?|absente?|manquante?|omess[oaie]|weggelaten"
    r"|ocult[oa]|ocultad[oa]|не добавлено?|отсутствует|dahil edilmedi|pominięt[oya]|utelämna\w+|uteslut\w+"
    r"|udeladt|utelatt|jätetty pois|tidak disertakan|vynechán\w*)"
)
# <Media omitted>, and the 2026 variant's <image omitted> and <album message>
NO_MEDIA = _compile_pattern(
    rf"<(?:(?:[\w’'-]+ ){{0,4}}{OMITTED}(?: \w+){{0,2}}|album message|Без медиафайлов"
    r"|[^<>\n]{0,20}(?:省略|忽略|略去|メディア|미디어|मीडिया|الوسائط|המדיה)[^<>\n]{0,20})>"
)
IPHONE_NO_MEDIA = _compile_pattern(rf"(?:[\w’'-]+ ){{1,4}}{OMITTED}")
UNMARKED_NO_MEDIA = re.compile(r"(image|video|audio|sticker|GIF|document|Contact card) omitted")
ATTACHED = _compile_pattern(
    r"attached|Anhang|angehängt|adjunto|joint|allegato|anex|bijlage|bijgevoegd|добавлен|прикреплен|ekli"
    r"|załącz|bifoga|vedhæftet|vedlagt|liit|terlampir|附件|添付|첨부|مرفق|מצורף"
    r"|přilož|prilo[žz]|csatol|ata[șş]at|συνημμ|επισυν|вкладен|додано|прикачен|đính kèm|แนบ|अटैच|پیوست|dilampir|adjunt"
)
EDITED = _compile_pattern(
    r"edited|bearbeitet|edit[óa]|modifi|bewerkt|изменено|düzenlendi|edytowan|redig|muokat|diedit|编辑|編輯|編集|수정"
)
OWN_DELETION = _compile_pattern(
    r"(You deleted this message|Du hast diese Nachricht gelöscht|Eliminaste este mensaje"
    r"|Vous avez supprimé ce message|Hai eliminato questo messaggio|Você apagou esta mensagem"
    r"|Apagou esta mensagem|(Je hebt|U hebt|U heeft) dit bericht verwijderd|Вы удалили (данное|это) сообщение"
    r"|Bu mesajı sildiniz|Usun[ąę]ł[ae]ś tę wiadomość|Du raderade (det här|detta) meddelandet?"
    r"|Anda menghapus pesan ini|你已?删除了?[此这]条?消息|このメッセージを削除しました"
    r"|你已?刪除了?[此這]則?訊息|이 메시지를 삭제했습니다|Tuto zprávu jste (odstranil|smazal)[^\s]{0,3}"
    r"|Du (slettede|har slettet) denne besked|Du slettet denne meldingen|Poistit tämän viestin"
    r"|Ви видалили це повідомлення|Ai șters acest mesaj|Törölted ezt az üzenetet|Bạn đã xóa tin nhắn này"
    r"|Διαγράψατε αυτό το μήνυμα|(لقد )?حذفت هذه الرسالة|מחקת את ההודעה הז(ו|את)|คุณลบข้อความนี้(แล้ว)?)[.。]?"
)
_OTHER_EVENTS = (
    r"This message was deleted( by (an )?admin.{0,80})?|Diese Nachricht wurde gelöscht"
    r"|Se eliminó este mensaje|Este mensaje fue eliminado|Ce message a été supprimé"
    r"|Questo messaggio è stato eliminato|(Essa|Esta) mensagem foi apagada|Mensagem apagada"
    r"|Dit bericht is verwijderd|(Данное|Это) сообщение удалено|Bu mesaj silindi"
    r"|Ta wiadomość została usunięta|Det(ta| här) meddelandet? (raderades|har raderats)|Pesan ini (telah )?dihapus"
    r"|[此这]条?消息已被?删除|このメッセージは削除されました"
    r"|Message deleted|Nachricht gelöscht|Mensaje eliminado|Message supprimé|Messaggio eliminato"
    r"|Bericht verwijderd|Сообщение удалено|[此這]則?訊息已被?刪除|삭제된 메시지입니다|이 메시지는 삭제되었습니다"
    r"|Tato zpráva byla (odstraněna|smazána)|Táto správa bola (odstránená|vymazaná)|Це повідомлення (було )?видалено"
    r"|Denne (besked blev|meldingen ble) slettet|Tämä viesti (on )?poistett(u|iin)|Acest mesaj a fost șters"
    r"|Ezt az üzenetet törölték|Αυτό το μήνυμα (διαγράφηκε|διαγράφτηκε)|Tin nhắn này đã (bị|được) xóa"
    r"|تم حذف هذه الرسالة|(הודעה זו|ההודעה הזו) נמחקה|ข้อความนี้ถูกลบ(แล้ว)?|این پیام حذف شد(ه است)?"
    r"|यह मैसेज (डिलीट कर|मिटा) दिया गया( है)?|Mesej ini telah dipadam(kan)?"
    r"|Missed (group )?(voice|video) call(, Tap to call back)?|Verpasster (Sprach|Video)anruf"
    r"|(Llamada( de voz)?|Videollamada) perdida|Appel (vocal|vidéo) manqué|(Chiamata vocale|Videochiamata) persa"
    r"|(Chamada|Ligação) de (voz|vídeo) perdida|Gemiste (spraak|video)-?oproep|Пропущенный (аудио|видео)звонок"
    r"|Waiting for this message(\. This may take a while)?"
    r"|Messages and calls are end-to-end encrypted\. .{,200}"
)
LOCATION = _compile_pattern(
    r"live location shared|Live-Standort (wird )?geteilt"
    r"|(.{,200}+\n)?(location|Standort|ubicación|localisation|position|posizione|localização|locatie|konum"
    r"|местоположение|lokalizacja|plats|lokasi|位置) ?[:：] ?https://(maps\.google\.com|foursquare\.com)/[^\s]*"
)
_EVENTS = rf"({_OTHER_EVENTS}|{LOCATION.pattern})[.。]?|{OWN_DELETION.pattern}"
# For text in lower case. Every Android message is tried against it, so it neither ignores case nor captures.
EVENT = re.compile(_EVENTS.lower().replace("(", "(?:"))
GROUP_NOTICE = _compile_pattern(
    r"\b(created (this |the )?group|added(?! .{0,99}to (your )?contacts)|removed|left|joined|the subject"
    r"|group(?! (voice |video )?call)|an admin|Gruppe\w*|hinzugefügt|Betreff|grupo|añadió|salió|adicionou|saiu"
    r"|groupe|ajouté|gruppo|aggiunto|groep\w*|toegevoegd|групп\w+|добавил\w*|grub\w+|grup[ęya]?|gruppen)\b"
    r"|群组|群組|グループ|그룹"
)
SELF_TITLE = _compile_pattern(r"(.* \()?(You|Du|Tú|Vous|Tu|Você|Jij|Вы)(?(1)\))")
# The words around the chat's name in the file's name.
FILE_NAME = _compile_pattern(
    r"WhatsApp[ -]Chat - (.+)"
    r"|(?:\w+ ){0,2}WhatsApp(?:[ -]\w+)? (?:with|mit|con|avec|com|met|med|с|з|z|s|cu|dengan|με|مع|עם) (.+)"
    r"|(.+) ile WhatsApp Sohbeti|[与與](.+?)的 ?WhatsApp ?(?:聊天|對話).*|(.+?)(?:との|님과의) ?WhatsApp.*"
    r"|WhatsApp-keskustelu(?: henkilön|:|_) (.+?)(?: kanssa)?"
)
ENCRYPTION = _compile_pattern(
    r"end-to-end|Ende-zu-Ende|extremo a extremo|bout en bout|ponta a ponta|сквозным|uçtan uca|端到端|エンドツーエンド"
)
