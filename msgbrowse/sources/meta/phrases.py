"""Regexes for the text that Meta generates. `generated_text` consults them if an entry's structure is ambiguous.

Meta writes this text in the language of the account that made the download.
"""

import re

# What follows the actor's name in an English caption.
SENT = re.compile(
    r"(sent|shared) (an? |\d+ )(attachment|photo|video|GIF|sticker|link|voice message|file|story|post|reel|profile"
    r"|location|contact)s?( from [\w ]{1,20})?\."
)
# What follows the actor's name, or "You", in an English notice. "You" is often typed, so these are exact.
ACTION = re.compile(
    r"(left|joined|created) the (group|chat|call|video (call|chat))\.|(added|removed) .+ (to|from) the group\."
    r"|(added|removed|made) .+ (as )?an? (group )?admin\.|(is|are) (now|no longer) an admin\."
    r"|named the (group|conversation) .+"
    r"|(changed|removed) the (group (photo|name)|(chat )?(theme|colou?rs?))( to .+|\.)"
    r"|(set|cleared) (the nickname for .+|(your|his|her|their)( own)? nickname( to .+|\.))"
    r"|set the (emoji|quick reaction) to \W+|(un)?pinned a message\.|unsent a message\.?"
    r"|created a poll: .+|(voted for|added|changed (your|his|her|their) vote to|removed (your|his|her|their) vote for)"
    r" \".+\".* (in|to) the poll.*|started (a call|an audio call|a video (call|chat)|sharing video|a plan)\.?"
    r"|missed (your (video )?(call|chat)|an? (audio |video )?(call|chat)( (from|with) .+)?)\.?|called you\."
    r"|sent a live location\.|liked a message|waved (at [^.!?]{1,60}!|hello to the group\.)|replied to an ad\."
    r"|(just )?scored [\d,]+ (points? )?(playing|in) .+|set (a|the) new (personal best|high score) .+"
    r"|turned (on|off) (member approval|link sharing|disappearing messages|vanish mode).*"
    r"|responded (Going|Can't Go) to .+|can now (message and call|call) each other.*"
)
# The actions that people hardly ever report about somebody else, so that any subject can be taken for a nickname.
UNMISTAKABLE_ACTION = re.compile(
    r" (set the (emoji|quick reaction) to|changed the (chat )?(theme|colou?rs?)|(set|cleared) .{0,20}nickname"
    r"|(un)?pinned a message|created a poll:|voted for \"|sent a live location|as a group admin|waved at you!)"
)
# Any other English sentence about the app is generated if it starts with its own sender's name.
APP_TERM = re.compile(
    r"\b(the (group|chat|call|poll|plan|theme|leaderboard|game|reminder|event)|(video|audio) (call|chat)|admins?"
    r"|nickname|word effects?|your turn|just played|your (message|story|note)|Messenger|notifications|notified"
    r"|listing|challenged you)\b"
)
# English notices that have no actor, or name the actor by a username that the export does not list.
NOTICE = re.compile(
    r"(Reacted|\S.{0,60} reacted) [^\w\s]\S* to your message|Liked a message|This poll is no longer available\."
    r"|You are now connected on Messenger\.?|Say hi to your new Facebook friend, .+\."
    r"|(The video (call|chat)|The call|Audio call|Video (call|chat)) ended\.?"
    r"|.{1,60} wasn['’]t notified about this message because they['’]re in (quiet|sleep) mode\.?"
    r"|(You can now|Now you can) (message and call|call) each other and see .+"
    r"|A (contact|participant) (left|joined) the (group|chat|call|video (call|chat))\."
    r"|This (message|content|attachment) (is (unavailable|no longer available)|isn['’]t available( right now)?)\.?"
    r"|(New m|M)essages and calls are secured with end-to-end encryption\..*"
)
# An English notice that sets a nickname. The groups are its bearer (a name or a pronoun) and the nickname.
NICKNAME = re.compile(
    r" set (?:the nickname for (.{1,60}?)|(your|his|her|their)(?: own)? nickname) to (.{1,60})\.$"
)

# A reaction is exported a second time as a sentence: a verb, the emoji and "your message", in any order.
REACTION_VERB = re.compile(
    r"r[eé]a[gc][^\W\d]*|реаг|tepki|bày tỏ|menanggapi|リアクション|공감|回应|心情|تفاعل|הגיב", re.IGNORECASE
)
YOUR_MESSAGE = re.compile(
    r"(votre|ton) message|deine Nachricht|tu mensaje|sua mensagem|tuo messaggio|je bericht|ваше сообщение"
    r"|twoją wiadomość|mesajına|üzenetedre|ditt meddelande|din besked|meldingen din|viestiisi|vaši zprávu"
    r"|mesajul tău|ваше повідомлення|tin nhắn của bạn|pesan Anda|メッセージ|메시지|你的(消息|訊息)|رسالتك|הודעה שלך",
    re.IGNORECASE,
)
LIKED = re.compile(
    r"A aimé un message|Gefällt eine Nachricht|Hat eine Nachricht mit „Gefällt mir“ markiert|Le gustó un mensaje"
    r"|Le ha gustado un mensaje|Curtiu uma mensagem|Gostou de uma mensagem|Ha messo \"Mi piace\" a un messaggio"
    r"|Vindt een bericht leuk|Bir mesajı beğendi|Нравится сообщение|मैसेज को लाइक किया है"
)
# The owner's own notices and captions are in the second person. People type that too, so one of the app's terms
# must follow.
OWNER_SUBJECT = re.compile(r"(Vous avez|Du hast|Has|Hai|Você|Je hebt|Вы|Du|[A-ZÑ]\w+ste|\w+ł[ae]ś) ")
OWNER_CAPTION = re.compile(
    r"\b(envoyé|gesendet|enviado|enviaste|enviou|inviato|verzonden|gestuurd|отправили|skickade|sendte|wysłał[ae]ś)\b",
    re.IGNORECASE,
)
OWNER_ACTION = re.compile(
    r"\b(nommé le groupe|(quitté|créé) le groupe|(au|du) groupe\.$|le pseudo|votre pseudo|le thème|un sondage"
    r"|(die|der|zur) Gruppe .*(verlassen|erstellt|hinzugefügt|entfernt|benannt|gegeben)|Spitznamen|Chat-Design"
    r"|eine Umfrage erstellt|(al|del|ao|do) grupo\.$|el apodo|o apelido|il (nickname|soprannome)|(al|dal) gruppo\.$)"
)

# Frequent English words that are rare in other languages. English text that no phrase above matches was typed.
ENGLISH_WORD = re.compile(
    r"\b(the|this|that|these|is|are|was|it|its|and|with|from|for|of|to|at|you|your|what|just|has|have|not|very|so"
    r"|ok|okay|yes|thanks|can|got|then|but|how|when|there"
    r"|look|check|love|good|nice|too|be|now|out|[a-z]{3,}(ed|ing))\b",
    re.IGNORECASE,
)
# Frequent words of other languages in the Latin alphabet, which outweigh a coincidence such as Dutch "is".
NON_ENGLISH_WORD = re.compile(
    r"\b(de|het|een|van|heeft|der|das|den|ein\w{0,2}|le|la|les|une?|du|el|en|et|og|och|har|az|egy|il|uma?)\b"
)
# Meta opens a thread by announcing the new contact, and names itself in every language.
BRAND = re.compile(r"Messenger|Facebook")
# Generated text is never in the first person, and never introduces its sender: "Ana here.", "Réka vagyok."
FIRST_PERSON = re.compile(
    r"\b(I|[Mm]y|[Ww]e|[Oo]ur|here|speaking|[Ii]ch|mein\w*|[Ww]ir|hier|[Jj]['’]\w+|mon|ma|moi|ici|[Yy]o|soy|aquí"
    r"|[Ee]u|sou|aqui|meu|minha|sono|qui|mio|mia|[Ii]k|mijn|[Jj]ag|[Jj]eg|här|vagyok|jestem|[Яя]|мо[йя]|mi)\b"
)
